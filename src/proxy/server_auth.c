/* Proving to a server who we are, with whatever kind of secret the pool's user has. */
#include <stdlib.h>

#include "auth/keyring.h"
#include "auth/scram.h"
#include "auth/secret.h"
#include "server_login.h"
#include "wire/writer.h"

struct server_auth {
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
    struct server_auth *auth;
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
    const struct config_database *entry = server_pool(server)->key.database->entry;
    return entry->password ? entry->password : config_secret(registry.config, user_of(server));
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
         missing ? "the server wants a password, and the user has none" : cause);
}

static void send_password(struct server *server)
{
    if (secret_kind(secret_of(server)) == SECRET_PLAIN)
        put_text_message(server_output(server), 'p', secret_of(server));
    else
        fail_for_secret(server, "the server wants the password itself, and only a hash of it is known");
}

static void send_md5(struct server *server, struct bytes salt)
{
    char response[MD5_RESPONSE_SIZE];
    if (salt.size == MD5_SALT_SIZE &&
        secret_md5_response(secret_of(server), user_of(server), (const uint8_t *)salt.data, response))
        put_text_message(server_output(server), 'p', response);
    else
        fail_for_secret(server, "a SCRAM secret cannot answer an MD5 challenge");
}

static void start_scram(struct server *server, struct server_auth *auth, struct reader *mechanisms)
{
    const char *mechanism;
    do
        mechanism = reader_cstring(mechanisms);
    while (mechanism[0] != '\0' && strcmp(mechanism, SCRAM_MECHANISM) != 0);
    enum secret_kind kind = secret_kind(secret_of(server));
    if (mechanism[0] == '\0' || auth->scram_state != SCRAM_NOT_STARTED) {
        fail(server, "server login failed: unsupported authentication", "it does not offer " SCRAM_MECHANISM);
        return;
    }
    if (kind != SECRET_PLAIN && kind != SECRET_SCRAM) {
        fail_for_secret(server, "an MD5 secret cannot log in by SCRAM");
        return;
    }
    struct buffer first = {0}, *out = server_output(server);
    auth->scram_state = SCRAM_RUNNING;
    scram_client_start(&auth->scram, (struct scram_binding){0}, &first);
    size_t mark = message_begin(out, 'p');
    put_cstring(out, SCRAM_MECHANISM);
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
    keyring_add(job->password, &job->keys);
    struct server *server = roster_get(&server_rosters[worker_index], job->server_number);
    if (server != NULL && server->id == job->server_id && server->state == SERVER_LOGIN)
        prove(server, job->auth, &job->keys);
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
        *job =
            (struct derivation){server->number, server->id, auth, xstrdup(secret), .salt = auth->scram.salt};
        worker_offload(derive, on_derived, job);
    } else {
        fail_for_secret(server,
                        "a SCRAM secret works only if the server has the same one, and after a client has "
                        "logged in with its password");
    }
}

static void finish_scram(struct server *server, struct server_auth *auth, struct bytes signature)
{
    if (scram_client_finish(&auth->scram, signature) == SCRAM_OK)
        auth->scram_state = SCRAM_VERIFIED;
    else
        fail(server, "server login failed: invalid server signature", auth->scram.error);
}

void server_auth_request(struct server *server, struct server_auth **state, struct bytes body)
{
    if (*state == NULL)
        *state = xcalloc(1, sizeof **state);
    struct server_auth *auth = *state;
    struct reader reader = reader_over(body);
    uint32_t request = reader_u32(&reader);
    switch (reader.failed ? UINT32_MAX : request) {
    case AUTH_REQUEST_OK:
        auth->accepted = true;
        break;
    case AUTH_REQUEST_PASSWORD:
        send_password(server);
        break;
    case AUTH_REQUEST_MD5:
        send_md5(server, reader.left);
        break;
    case AUTH_REQUEST_SASL:
        start_scram(server, auth, &reader);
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
    if (auth != NULL)
        scram_client_free(&auth->scram);
    free(auth);
}
