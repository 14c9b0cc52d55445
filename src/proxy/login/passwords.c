/* Asking a client for its password: in the clear, by MD5 or by SCRAM. */
#include <stdlib.h>

#include "auth/keyring.h"
#include "login.h"
#include "net/tls.h"
#include "util/random.h"
#include "wire/writer.h"

/* A slow step, on the thread pool. It has its own copies, as the client may leave meanwhile. */
struct computation {
    struct client_ref client;
    char *user;
    char *secret;
    char *password; /* to check; NULL to derive the keys for a SCRAM exchange */
    uint32_t iterations;
    struct scram_keys keys;
    atomic_bool abandoned;
    bool is_done;
    bool matches;
};

static void conclude(struct client *client, bool matches)
{
    const struct login *login = client->login;
    enum secret_kind kind = secret_kind(login->secret);
    if (login->secret == NULL)
        authenticate_refuse(client, "no such user: %s", login->user);
    else if (kind == SECRET_NONE && login->looked_up_at != 0)
        authenticate_refuse(client, "the user has no password, or it has expired (VALID UNTIL)");
    else if (kind == SECRET_NONE)
        authenticate_refuse(client, "the user has no usable password in auth_file");
    else if (kind == SECRET_MD5 && login->method == AUTH_SCRAM)
        authenticate_refuse(client,
                            "an MD5 secret cannot check a SCRAM login; store a SCRAM secret for the user, "
                            "or let it log in by md5");
    else if (!matches)
        authenticate_refuse(client, "the password does not match the secret from %s",
                            login->looked_up_at != 0 ? "auth_query" : "auth_file");
    else
        login_authenticated(client);
}

static void ask(struct client *client, enum login_step step, enum auth_request request, struct bytes data)
{
    client->login->step = step;
    put_auth_request(client_output(client), request, data);
}

static bool can_bind_channel(const struct client *client)
{
    char space[TLS_MAX_BINDING_SIZE];
    return stream_tls_binding(&client->stream, space).size > 0;
}

/* `derived` counts only for a plain secret. */
static void ask_for_scram(struct client *client, const struct scram_keys *derived)
{
    struct login *login = client->login;
    if (secret_kind(login->secret) == SECRET_PLAIN)
        login->keys = *derived;
    else
        secret_scram_keys(login->secret, login->user, derived->salt.iterations, &login->keys);
    static const char both[] = SCRAM_PLUS_MECHANISM "\0" SCRAM_MECHANISM "\0";
    size_t skipped = can_bind_channel(client) ? 0 : sizeof SCRAM_PLUS_MECHANISM;
    ask(client, LOGIN_SASL_MECHANISM, AUTH_REQUEST_SASL,
        bytes_after((struct bytes){both, sizeof both}, skipped));
}

static void compute(void *context)
{
    struct computation *job = context;
    job->is_done = !job->abandoned;
    if (!job->is_done)
        return;
    if (job->password != NULL)
        job->matches = secret_matches_password(job->secret, job->user, job->password, &job->keys);
    else
        secret_scram_keys(job->secret, job->user, job->iterations, &job->keys);
}

static void on_computed(void *context)
{
    struct computation *job = context;
    bool revealed =
        job->is_done && (job->password == NULL || job->matches) && keyring_add(job->secret, &job->keys);
    struct client *client = client_find(job->client);
    if (client != NULL) {
        client->login->abandoned = NULL;
        client->login->revealed_keys = revealed;
        if (job->password != NULL)
            conclude(client, job->matches);
        else
            ask_for_scram(client, &job->keys);
        login_resume(client);
    }
    scram_keys_wipe(&job->keys);
    free_secret(job->password);
    free_secret(job->secret);
    free(job->user);
    free(job);
}

static void start_computation(struct client *client, const char *secret, const char *password)
{
    struct computation *job = xmalloc(sizeof *job);
    *job = (struct computation){
        .client = client_ref(client),
        .user = xstrdup(client->login->user),
        .secret = xstrdup(secret),
        .password = xstrdup(password),
        .iterations = (uint32_t)configured()->scram_iterations,
    };
    client->login->step = LOGIN_CHECKING;
    client->login->abandoned = &job->abandoned;
    worker_offload(compute, on_computed, job);
}

static void begin_scram(struct client *client)
{
    struct login *login = client->login;
    login->method = AUTH_SCRAM;
    /* Deriving keys takes long enough to show which names have a plain secret, so all names take as long. */
    bool needs_decoy = login->looked_up_at == 0 && login->config->has_plain_secrets;
    const char *plain = secret_kind(login->secret) == SECRET_PLAIN ? login->secret
                        : needs_decoy                              ? "decoy"
                                                                   : NULL;
    /* Without a secret this gives only the salt, which is all that the keyring needs. */
    struct scram_keys derived;
    secret_scram_keys(NULL, login->user, (uint32_t)configured()->scram_iterations, &derived);
    struct scram_salt salt = derived.salt;
    if (plain != NULL && !keyring_find(plain, &salt, &derived))
        start_computation(client, plain, NULL);
    else
        ask_for_scram(client, &derived);
    scram_keys_wipe(&derived);
}

static bool md5_gives_way_to_scram(const struct login *login)
{
    if (secret_kind(login->secret) != SECRET_NONE)
        return secret_kind(login->secret) == SECRET_SCRAM;
    return login->looked_up_at != 0 ? auth_query_finds_scram() : login->config->mostly_scram_secrets;
}

static void begin_md5(struct client *client)
{
    struct login *login = client->login;
    random_bytes(login->md5_salt, sizeof login->md5_salt);
    ask(client, LOGIN_MD5, AUTH_REQUEST_MD5,
        (struct bytes){(const char *)login->md5_salt, sizeof login->md5_salt});
}

void passwords_begin(struct client *client)
{
    enum auth_type method = client->login->method;
    bool is_private = client->remote.family == AF_UNIX || login_is_encrypted(client);
    bool can_be_challenged = !client->login->is_for_page;
    if (method == AUTH_PASSTHROUGH && !is_private) {
        client_log(client, LEVEL_LOG, "passthrough takes a password only over TLS or a Unix socket");
        client_fail_with(client, SQLSTATE_INVALID_AUTHORIZATION, "SSL required");
    } else if (can_be_challenged &&
               (method == AUTH_SCRAM || (method == AUTH_MD5 && md5_gives_way_to_scram(client->login)))) {
        begin_scram(client);
    } else if (can_be_challenged && method == AUTH_MD5) {
        begin_md5(client);
    } else {
        ask(client, LOGIN_PASSWORD, AUTH_REQUEST_PASSWORD, bytes_of(""));
    }
}

static void check_cleartext(struct client *client, const char *password)
{
    struct login *login = client->login;
    /* The console has no server of its own, so its users can be listed. */
    bool is_listed = config_is_console(login->database) && login->secret != NULL;
    if (login->method == AUTH_PAM || login->method == AUTH_LDAP) {
        login->password = xstrdup(password);
        external_check_password(client);
    } else if (login->method == AUTH_PASSTHROUGH && !is_listed) {
        login->password = xstrdup(password);
        passthrough_check(client);
    } else if (secret_kind(login->secret) == SECRET_SCRAM) {
        start_computation(client, login->secret, password);
    } else {
        conclude(client, secret_matches_password(login->secret, login->user, password, NULL));
    }
}

static void check_password(struct client *client, struct bytes body)
{
    struct login *login = client->login;
    struct reader reader = reader_over(body);
    const char *password = reader_cstring(&reader);
    if (!reader_finished(&reader))
        client_fail_with(client, SQLSTATE_PROTOCOL_VIOLATION, "invalid password packet size");
    else if (password[0] == '\0')
        client_fail_with(client, SQLSTATE_INVALID_PASSWORD, "empty password returned by client");
    else if (login->step == LOGIN_MD5)
        conclude(client, secret_matches_md5_response(login->secret, login->user, login->md5_salt, password));
    else
        check_cleartext(client, password);
}

static bool scram_step_passed(struct client *client, enum scram_result result)
{
    const char *cause = client->login->scram.error;
    if (result == SCRAM_REFUSED)
        conclude(client, false);
    else if (result == SCRAM_INTERCEPTED)
        client_fail_with(client, SQLSTATE_INVALID_AUTHORIZATION, cause);
    else if (result != SCRAM_OK)
        client_fail(client, &(struct error){
                                .code = result == SCRAM_MALFORMED ? SQLSTATE_PROTOCOL_VIOLATION
                                                                  : SQLSTATE_FEATURE_NOT_SUPPORTED,
                                .message = "SASL authentication failed",
                                .detail = cause,
                            });
    return result == SCRAM_OK;
}

static void check_scram_first(struct client *client, struct bytes message, struct buffer *reply)
{
    struct login *login = client->login;
    char space[TLS_MAX_BINDING_SIZE];
    struct scram_binding binding = {stream_tls_binding(&client->stream, space), login->binds_channel};
    if (scram_step_passed(client, scram_server_start(&login->scram, &login->keys, binding, message, reply)))
        ask(client, LOGIN_SASL_FINAL, AUTH_REQUEST_SASL_CONTINUE, buffer_bytes(reply));
}

static void check_mechanism(struct client *client, struct bytes body, struct buffer *reply)
{
    struct login *login = client->login;
    struct reader reader = reader_over(body);
    const char *mechanism = reader_cstring(&reader);
    struct bytes response = reader_value(&reader);
    login->binds_channel = strcmp(mechanism, SCRAM_PLUS_MECHANISM) == 0 && can_bind_channel(client);
    if (!reader_finished(&reader) || (!login->binds_channel && strcmp(mechanism, SCRAM_MECHANISM) != 0))
        client_fail_with(client, SQLSTATE_PROTOCOL_VIOLATION,
                         "client selected an invalid SASL authentication mechanism");
    else if (response.data == NULL)
        ask(client, LOGIN_SASL_FIRST, AUTH_REQUEST_SASL_CONTINUE, bytes_of(""));
    else
        check_scram_first(client, response, reply);
}

static void check_scram_final(struct client *client, struct bytes body, struct buffer *reply)
{
    struct login *login = client->login;
    enum secret_kind kind = secret_kind(login->secret);
    if (!scram_step_passed(client, scram_server_finish(&login->scram, body, reply)))
        return;
    if (kind != SECRET_NONE)
        put_auth_request(client_output(client), AUTH_REQUEST_SASL_FINAL, buffer_bytes(reply));
    /* A stored secret alone cannot log in to a server; the client's proof supplies what it lacks. */
    if (kind == SECRET_SCRAM)
        login->revealed_keys = keyring_add(login->secret, &login->scram.keys);
    conclude(client, true);
}

void passwords_take_message(struct client *client, struct bytes body)
{
    struct buffer reply = {0};
    if (client->login->step == LOGIN_SASL_MECHANISM)
        check_mechanism(client, body, &reply);
    else if (client->login->step == LOGIN_SASL_FIRST)
        check_scram_first(client, body, &reply);
    else if (client->login->step == LOGIN_SASL_FINAL)
        check_scram_final(client, body, &reply);
    else
        check_password(client, body);
    buffer_free(&reply);
}
