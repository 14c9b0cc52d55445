/* Checking who a client is. An unknown user goes through the same exchange as a known one, and fails as a
 * wrong password does. */
#include <stdlib.h>
#include <unistd.h>

#include "auth/keyring.h"
#include "login.h"
#include "util/random.h"
#include "wire/writer.h"

/* A slow step, on the thread pool. It has its own copies, as the client may leave meanwhile. */
struct computation {
    uint32_t client_number;
    uint64_t client_id;
    char *user;
    char *secret;
    char *password; /* to check; NULL to derive the keys for a SCRAM exchange */
    uint32_t iterations;
    struct scram_keys keys;
    bool matches;
};

static void refuse(struct client *client, const char *code, const char *method)
{
    if (client->login->secret == NULL)
        client_log(client, LEVEL_LOG, "no such user: %s", client->login->user);
    char *message = xasprintf("%s authentication failed for user \"%s\"", method, client->login->user);
    client_fail_with(client, code, message);
    free(message);
}

static void conclude_password(struct client *client, bool matches)
{
    if (matches)
        login_authenticated(client);
    else
        refuse(client, SQLSTATE_INVALID_PASSWORD, "password");
}

static void ask(struct client *client, enum login_step step, enum auth_request request, struct bytes data)
{
    client->login->step = step;
    put_auth_request(client_output(client), request, data);
}

static void ask_for_scram(struct client *client)
{
    static const char mechanisms[] = SCRAM_MECHANISM "\0";
    ask(client, LOGIN_SASL_FIRST, AUTH_REQUEST_SASL, (struct bytes){mechanisms, sizeof mechanisms});
}

static void compute(void *context)
{
    struct computation *job = context;
    if (job->password != NULL)
        job->matches = secret_matches_password(job->secret, job->user, job->password, &job->keys);
    else
        secret_scram_keys(job->secret, job->user, job->iterations, &job->keys);
}

static void on_computed(void *context)
{
    struct computation *job = context;
    bool revealed = (job->password == NULL || job->matches) && keyring_add(job->secret, &job->keys);
    struct client *client = client_find(job->client_number, job->client_id);
    if (client != NULL) {
        client->login->keys = job->keys;
        client->login->revealed_keys = revealed;
        if (job->password != NULL)
            conclude_password(client, job->matches);
        else
            ask_for_scram(client);
        if (!client->stream.detached)
            client_proceed(client);
    }
    scram_keys_wipe(&job->keys);
    free_secret(job->password);
    free_secret(job->secret);
    free(job->user);
    free(job);
}

static void start_computation(struct client *client, const char *password)
{
    struct computation *job = xmalloc(sizeof *job);
    *job = (struct computation){
        .client_number = client->number,
        .client_id = client->id,
        .user = xstrdup(client->login->user),
        .secret = xstrdup(client->login->secret),
        .password = xstrdup(password),
        .iterations = (uint32_t)configured()->scram_iterations,
    };
    client->login->step = LOGIN_COMPUTING;
    worker_offload(compute, on_computed, job);
}

static void begin_scram(struct client *client)
{
    struct login *login = client->login;
    bool plain = secret_kind(login->secret) == SECRET_PLAIN;
    /* For a plain secret this gives only the salt, which is all that the keyring needs. */
    secret_scram_keys(plain ? NULL : login->secret, login->user, (uint32_t)configured()->scram_iterations,
                      &login->keys);
    struct scram_salt salt = login->keys.salt;
    if (plain && !keyring_find(login->secret, &salt, &login->keys))
        start_computation(client, NULL);
    else
        ask_for_scram(client);
}

static void begin_md5(struct client *client)
{
    struct login *login = client->login;
    bool scram =
        login->secret ? secret_kind(login->secret) == SECRET_SCRAM : registry.config->mostly_scram_secrets;
    if (scram) {
        begin_scram(client);
        return;
    }
    uint32_t salt = random_u32();
    memcpy(login->md5_salt, &salt, sizeof login->md5_salt);
    ask(client, LOGIN_MD5, AUTH_REQUEST_MD5,
        (struct bytes){(const char *)login->md5_salt, sizeof login->md5_salt});
}

static bool has_own_uid(const struct client *client)
{
    return client->remote.family == AF_UNIX && client->remote.uid == getuid();
}

void authenticate_begin(struct client *client)
{
    struct login *login = client->login;
    enum auth_type type = configured()->auth_type;
    login->secret = xstrdup(config_secret(registry.config, login->user));
    if (config_is_console(login->database) && (config_is_console(login->user) || type == AUTH_OWN_UID) &&
        has_own_uid(client)) {
        if (configured()->log_connections)
            client_log(client, LEVEL_LOG, "pgbouncer access from unix socket");
        login->admin = true;
        type = AUTH_ANY;
    }

    if (type == AUTH_PLAIN)
        ask(client, LOGIN_PASSWORD, AUTH_REQUEST_PASSWORD, bytes_of(""));
    else if (type == AUTH_MD5)
        begin_md5(client);
    else if (type == AUTH_SCRAM)
        begin_scram(client);
    else if (type == AUTH_TRUST && login->secret == NULL)
        refuse(client, SQLSTATE_INVALID_AUTHORIZATION, "\"trust\"");
    else if (type == AUTH_OWN_UID && !has_own_uid(client))
        refuse(client, SQLSTATE_INVALID_AUTHORIZATION, "Peer");
    else
        login_authenticated(client);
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
        conclude_password(client,
                          secret_matches_md5_response(login->secret, login->user, login->md5_salt, password));
    else if (secret_kind(login->secret) == SECRET_SCRAM)
        start_computation(client, password);
    else
        conclude_password(client, secret_matches_password(login->secret, login->user, password, NULL));
}

static bool scram_step_passed(struct client *client, enum scram_result result)
{
    if (result == SCRAM_REFUSED)
        conclude_password(client, false);
    else if (result != SCRAM_OK)
        client_fail(client, &(struct error){
                                .code = result == SCRAM_MALFORMED ? SQLSTATE_PROTOCOL_VIOLATION
                                                                  : SQLSTATE_FEATURE_NOT_SUPPORTED,
                                .message = "SASL authentication failed",
                                .detail = client->login->scram.error,
                            });
    return result == SCRAM_OK;
}

static void check_scram_first(struct client *client, struct bytes body, struct buffer *reply)
{
    struct login *login = client->login;
    struct reader reader = reader_over(body);
    const char *mechanism = reader_cstring(&reader);
    struct bytes response = reader_value(&reader);
    if (!reader_finished(&reader) || response.data == NULL || strcmp(mechanism, SCRAM_MECHANISM) != 0)
        client_fail_with(client, SQLSTATE_PROTOCOL_VIOLATION,
                         "client selected an invalid SASL authentication mechanism");
    else if (scram_step_passed(client, scram_server_start(&login->scram, &login->keys,
                                                          (struct scram_binding){0}, response, reply)))
        ask(client, LOGIN_SASL_FINAL, AUTH_REQUEST_SASL_CONTINUE, buffer_bytes(reply));
}

static void check_scram_final(struct client *client, struct bytes body, struct buffer *reply)
{
    struct login *login = client->login;
    if (!scram_step_passed(client, scram_server_finish(&login->scram, body, reply)))
        return;
    put_auth_request(client_output(client), AUTH_REQUEST_SASL_FINAL, buffer_bytes(reply));
    /* A stored secret alone cannot log in to a server; the client's proof supplies what it lacks. */
    if (secret_kind(login->secret) == SECRET_SCRAM)
        login->revealed_keys = keyring_add(login->secret, &login->scram.keys);
    login_authenticated(client);
}

void authenticate_message(struct client *client, struct bytes body)
{
    struct buffer reply = {0};
    if (client->login->step == LOGIN_SASL_FIRST)
        check_scram_first(client, body, &reply);
    else if (client->login->step == LOGIN_SASL_FINAL)
        check_scram_final(client, body, &reply);
    else
        check_password(client, body);
    buffer_free(&reply);
}
