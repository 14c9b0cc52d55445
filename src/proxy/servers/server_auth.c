/* Proving to a server who we are, with whatever kind of secret the pool's user has. */
#include <stdlib.h>

#include "auth/keyring.h"
#include "auth/scram.h"
#include "auth/secret.h"
#include "login/login.h"
#include "net/tls.h"
#include "server_login.h"
#include "wire/writer.h"

struct server_auth {
    char *secret; /* NULL if there is none */
    const char *source;
    bool was_asked; /* for the password */
    bool is_bound;  /* to the TLS channel */
    struct scram_client scram;
    enum {
        SCRAM_NOT_STARTED,
        SCRAM_RUNNING,
        SCRAM_VERIFIED
    } scram_state;
    bool accepted;
};

/* On the thread pool, with its own copies, as the connection may close meanwhile. */
struct derivation {
    uint32_t server_number;
    uint64_t server_id;
    bool is_trusted; /* or it is a client's guess, which is not worth keeping */
    char *password;
    struct scram_salt salt;
    struct scram_keys keys;
};

static const char *user_of(const struct server *server)
{
    return server_pool(server)->key.user->name;
}

static const char *secret_of(const struct server *server)
{
    return server->login->auth->secret;
}

static struct server_auth *auth_with(const char *secret, const char *source)
{
    struct server_auth *auth = xcalloc(1, sizeof *auth);
    auth->secret = xstrdup(secret);
    auth->source = source;
    return auth;
}

/* A file's secret wins, unless a client has shown one that can do more. */
static struct server_auth *choose_secret(struct server *server)
{
    const struct config_database *entry = server_entry(server);
    const struct client *guest = passthrough_client(server);
    if (guest != NULL)
        return auth_with(guest->login->password, "the client");
    if (entry->password != NULL && entry->user != NULL && strcmp(entry->user, user_of(server)) == 0)
        return auth_with(entry->password, "the database's entry; correct it there");

    const char *listed = config_secret(registry.config, user_of(server));
    struct learnt_secret learnt = pool_secret(server_pool(server));
    bool is_better = learnt.accepted_by_server || secret_kind(listed) == SECRET_NONE ||
                     (secret_kind(learnt.text) == SECRET_PLAIN && secret_kind(listed) != SECRET_PLAIN);
    struct server_auth *auth = learnt.text != NULL && is_better
                                   ? auth_with(learnt.text, "the user's last login; the next login renews it")
                                   : auth_with(listed, "auth_file; correct it there");
    free_secret(learnt.text);
    return auth;
}

const char *server_auth_source(const struct server_auth *auth)
{
    return auth ? auth->source : "nowhere";
}

/* The cause is for the operator. */
static void fail(struct server *server, const char *message, const char *cause)
{
    server_log(server, LEVEL_WARNING, "%s: %s", message, cause);
    server_login_fail(server, "failed to answer authreq",
                      &(struct error){.code = SQLSTATE_INVALID_AUTHORIZATION, .message = message});
}

static void fail_for_secret(struct server *server, const char *cause)
{
    bool missing = secret_kind(secret_of(server)) == SECRET_NONE;
    fail(server, "server login failed: wrong password type",
         missing ? "the server wants a password, and the user has none; add it to auth_file or to the "
                   "database's entry"
                 : cause);
}

static bool lacks_required_binding(struct server *server, bool is_bound)
{
    bool lacks = configured()->server_channel_binding == BINDING_REQUIRE && !is_bound;
    if (lacks)
        fail(server, "server login failed: channel binding is required",
             "server_channel_binding = require needs TLS and a server that asks by scram-sha-256");
    return lacks;
}

static void send_password(struct server *server)
{
    server_output(server)->has_secret = true;
    if (secret_kind(secret_of(server)) == SECRET_PLAIN)
        put_text_message(server_output(server), 'p', secret_of(server));
    else
        fail_for_secret(server, "the server wants the password itself, and only a hash of it is known; store "
                                "it in plain text, or let the server ask by scram-sha-256");
}

static void send_md5(struct server *server, struct bytes salt)
{
    char response[MD5_RESPONSE_SIZE];
    if (salt.size == MD5_SALT_SIZE &&
        secret_md5_response(secret_of(server), user_of(server), (const uint8_t *)salt.data, response))
        put_text_message(server_output(server), 'p', response);
    else
        fail_for_secret(server, "a SCRAM secret cannot answer an MD5 challenge; give the server's role the "
                                "same SCRAM secret, or store the password in plain text");
}

static bool offers(struct reader mechanisms, const char *wanted)
{
    const char *mechanism;
    do
        mechanism = reader_cstring(&mechanisms);
    while (mechanism[0] != '\0' && strcmp(mechanism, wanted) != 0);
    return mechanism[0] != '\0';
}

static void start_scram(struct server *server, struct server_auth *auth, struct reader mechanisms)
{
    char space[TLS_MAX_BINDING_SIZE];
    struct scram_binding binding = {0};
    if (configured()->server_channel_binding != BINDING_DISABLE)
        binding.data = stream_tls_binding(&server->stream, space);
    auth->is_bound = binding.used = binding.data.size > 0 && offers(mechanisms, SCRAM_PLUS_MECHANISM);
    enum secret_kind kind = secret_kind(secret_of(server));
    if ((!binding.used && !offers(mechanisms, SCRAM_MECHANISM)) || auth->scram_state != SCRAM_NOT_STARTED) {
        fail(server, "server login failed: unsupported authentication", "it does not offer " SCRAM_MECHANISM);
        return;
    }
    if (lacks_required_binding(server, binding.used))
        return;
    if (kind != SECRET_PLAIN && kind != SECRET_SCRAM) {
        fail_for_secret(server, "an MD5 secret cannot log in to a SCRAM server; store the server's SCRAM "
                                "secret for the user, or the password in plain text");
        return;
    }
    struct buffer first = {0}, *out = server_output(server);
    auth->scram_state = SCRAM_RUNNING;
    scram_client_start(&auth->scram, binding, &first);
    size_t mark = message_begin(out, 'p');
    put_cstring(out, binding.used ? SCRAM_PLUS_MECHANISM : SCRAM_MECHANISM);
    put_value(out, buffer_bytes(&first));
    message_end(out, mark);
    buffer_free(&first);
}

static void prove(struct server *server, struct server_auth *auth, struct scram_keys *keys)
{
    struct buffer proof = {0};
    if (scram_client_prove(&auth->scram, keys, &proof) == SCRAM_OK)
        put_message(server_output(server), 'p', buffer_bytes(&proof));
    else
        fail(server, "server login failed: SCRAM", auth->scram.error);
    buffer_free(&proof);
    scram_keys_wipe(keys);
}

static void derive(void *context)
{
    struct derivation *job = context;
    scram_keys_derive(&job->keys, job->password, &job->salt);
}

static void on_derived(void *context)
{
    struct derivation *job = context;
    if (job->is_trusted)
        keyring_add(job->password, &job->keys);
    struct server *server = server_find(job->server_number, job->server_id);
    if (server != NULL && server->state == SERVER_LOGIN)
        prove(server, server->login->auth, &job->keys);
    scram_keys_wipe(&job->keys);
    free_secret(job->password);
    free(job);
}

static void continue_scram(struct server *server, struct server_auth *auth, struct bytes challenge)
{
    const char *secret = secret_of(server);
    struct scram_keys keys;
    if (scram_client_read_challenge(&auth->scram, challenge) != SCRAM_OK) {
        fail(server, "server login failed: SCRAM", auth->scram.error);
    } else if (secret != NULL && keyring_find(secret, &auth->scram.salt, &keys)) {
        prove(server, auth, &keys);
    } else if (secret_kind(secret) == SECRET_PLAIN) {
        struct derivation *job = xmalloc(sizeof *job);
        *job = (struct derivation){server->number, server->id, passthrough_client(server) == NULL,
                                   xstrdup(secret), .salt = auth->scram.salt};
        worker_offload(derive, on_derived, job);
    } else {
        fail_for_secret(
            server,
            "a SCRAM secret works only if the server has the same one, and after a client has "
            "logged in with its password; for a forced user or auth_user, store the password in plain text");
    }
}

static void finish_scram(struct server *server, struct server_auth *auth, struct bytes signature)
{
    if (scram_client_finish(&auth->scram, signature) == SCRAM_OK)
        auth->scram_state = SCRAM_VERIFIED;
    else
        fail(server, "server login failed: invalid server signature", auth->scram.error);
}

static void take_acceptance(struct server *server, struct server_auth *auth)
{
    struct client *guest = passthrough_client(server);
    if (guest != NULL && !auth->was_asked)
        authenticate_refuse(guest, "the server let the user in without asking for a password, so passthrough "
                                   "cannot check one; make its pg_hba.conf ask");
    else
        auth->accepted = !lacks_required_binding(server, auth->is_bound);
}

void server_auth_request(struct server *server, struct bytes body)
{
    if (server->login->auth == NULL)
        server->login->auth = choose_secret(server);
    struct server_auth *auth = server->login->auth;
    struct reader reader = reader_over(body);
    uint32_t request = reader_u32(&reader);
    bool is_weak = request == AUTH_REQUEST_PASSWORD || request == AUTH_REQUEST_MD5;
    if (is_weak && lacks_required_binding(server, false))
        return;
    auth->was_asked |= is_weak || request == AUTH_REQUEST_SASL;
    switch (reader.failed ? UINT32_MAX : request) {
    case AUTH_REQUEST_OK:
        take_acceptance(server, auth);
        break;
    case AUTH_REQUEST_PASSWORD:
        send_password(server);
        break;
    case AUTH_REQUEST_MD5:
        send_md5(server, reader.left);
        break;
    case AUTH_REQUEST_SASL:
        start_scram(server, auth, reader);
        break;
    case AUTH_REQUEST_SASL_CONTINUE:
        continue_scram(server, auth, reader.left);
        break;
    case AUTH_REQUEST_SASL_FINAL:
        finish_scram(server, auth, reader.left);
        break;
    default:
        fail(server, "server login failed: unsupported authentication", "only passwords can be offered");
    }
}

/* A server that starts SCRAM has to prove that it knows the secret too. */
bool server_auth_passed(const struct server_auth *auth)
{
    return auth != NULL && auth->accepted && auth->scram_state != SCRAM_RUNNING;
}

void server_auth_free(struct server_auth *auth)
{
    if (auth == NULL)
        return;
    scram_client_free(&auth->scram);
    free_secret(auth->secret);
    free(auth);
}
