/* An authenticated client joins its pool, and is greeted. */
#include <stdlib.h>

#include "cancel/cancel_key.h"
#include "login.h"
#include "query/exchange.h"
#include "query/link.h"
#include "query/prelude.h"
#include "upkeep/errand.h"
#include "wire/writer.h"

void login_send_greeting(struct client *client, const struct settings *reported)
{
    client_report(client, reported);
    cancel_key_issue(client);
    put_ready(client_output(client), 'I');
}

void login_greet(struct client *client, struct greeting greeting)
{
    settings_replace(&client->startup, greeting.settings);
    settings_replace(&client->settings, settings_ref(greeting.settings));
    if (log_enabled(LEVEL_DEBUG))
        client_log(client, LEVEL_DEBUG, "logged in, in %s mode", pool_mode_name(client->mode));
    login_send_greeting(client, greeting.reported);
    settings_unref(greeting.reported);
    login_free(client);
    exchange_end(client);
    client->state = CLIENT_IDLE;
}

static bool has_backend_options(const struct settings *startup)
{
    const struct settings *options = settings_backend_options(startup);
    settings_unref(options);
    return options != NULL;
}

static bool greet_from_memory(struct client *client)
{
    struct greeting greeting;
    bool known = greetings_find(&client->lane->pool->greetings, client->startup, &greeting);
    if (known)
        login_greet(client, greeting);
    return known;
}

/* A password in the clear that looks like a hash would be used as one. */
static struct learnt_secret secret_for_server(const struct login *login)
{
    if (secret_kind(login->password) == SECRET_PLAIN)
        return (struct learnt_secret){login->password, worker_now()};
    bool was_found = login->looked_up_at != 0 && login->method != AUTH_PASSTHROUGH &&
                     secret_kind(login->secret) != SECRET_NONE;
    return (struct learnt_secret){was_found ? login->secret : NULL, login->looked_up_at};
}

static void admit_to_pool(struct client *client)
{
    struct login *login = client->login;
    struct error error;
    struct learnt_secret secret = secret_for_server(login);
    struct pool *pool = registry_admit(login->database, login->user, &secret, &client->user, &error);
    if (pool == NULL) {
        client->user = NULL;
        if (configured()->log_connections)
            client_log(client, LEVEL_LOG, "login failed: db=%s user=%s", login->database, login->user);
        client_fail(client, &error);
        return;
    }
    client->lane = pool_lane(pool);
    client->mode = client->replication != REPLICATION_NONE ? POOL_SESSION : (uint8_t)pool->limits.pool_mode;
    client->settings = settings_ref(client->startup);
    client->has_backend_options = has_backend_options(client->startup);
    if (login->revealed_keys)
        pool_retry_with_branches(pool);
    /* Physical replication needs no database, so what makes the pool's logins fail may not concern it. */
    if (client->replication == REPLICATION_PHYSICAL)
        pool_retry_now(pool);

    if (configured()->auth_type == AUTH_ANY && pool->key.database->entry->user == NULL) {
        authenticate_misconfigured(client, "auth_type=any requires forced user");
    } else if (client->replication != REPLICATION_NONE || pool->has_stale_greetings ||
               !greet_from_memory(client)) {
        exchange_begin(client);
        link_wait(client);
    }
}

void login_authenticated(struct client *client)
{
    client->login->step = LOGIN_PASSED;
    login_end_anonymity(client->login);
    put_auth_request(client_output(client), AUTH_REQUEST_OK, bytes_of(""));
    if (client->login->missing_database != NULL)
        client_fail(client, client->login->missing_database);
    else if (config_is_console(client->login->database))
        login_admit_to_console(client);
    else if (registry.shutdown != SHUTDOWN_NONE && client->remote.family == AF_UNIX)
        client_fail_with(client, SQLSTATE_CANNOT_CONNECT_NOW, "pooler is shutting down");
    else
        admit_to_pool(client);
}

bool login_greet_unchecked(struct client *client)
{
    struct greeting greeting;
    if (login_is_looking_up(client) || client->replication != REPLICATION_NONE ||
        !greetings_guess(&client->lane->pool->greetings, client->startup, &greeting))
        return false;
    pool_dequeue(client->lane, &client->exchange->waiter);
    login_greet(client, greeting);
    client_proceed(client);
    return true;
}

static void log_respellings(const struct client *client, const struct settings *reported)
{
    for (struct setting each = {0}; settings_next(reported, &each);) {
        const char *given = settings_get(client->startup, each.name);
        if (given != NULL && strcmp(given, each.value) != 0)
            client_log(client, LEVEL_DEBUG,
                       "varcache_set_canonical: setting %s to its canonical version %s -> %s", each.name,
                       given, each.value);
    }
}

static void on_parameters_tried(struct server *server)
{
    struct client *client = server->client;
    struct greeting greeting = {settings_ref(client->startup), settings_ref(server->backend.reported)};
    if (server->errand_error == NULL)
        settings_replace(&greeting.settings, readback_settings(&client->exchange->readback, client->startup,
                                                               server_pool(server)->key.user->name));
    if (log_enabled(LEVEL_DEBUG))
        log_respellings(client, greeting.reported);
    greetings_learn(&client->lane->pool->greetings, client->startup, greeting);
    login_greet(client, greeting);
    settings_replace(&server->backend.held, prelude_wanted_settings(server, client));
    link_release(server);
    client_proceed(client);
}

/* The values are read back, so that clients that spell one differently still have equal settings. */
void login_try_parameters(struct client *client)
{
    static const struct errand errand = {.done = on_parameters_tried};
    struct server *server = client->server;
    server_pool(server)->has_stale_greetings = false;
    if (greet_from_memory(client)) {
        link_release(server);
        return;
    }
    client->state = CLIENT_FINISHING;
    prelude_send(server);
    struct readback *readback = &client->exchange->readback;
    for (struct setting each = {0}; settings_next(client->startup, &each);)
        settings_add(&readback->names, each.name, ASKED_AFTER_SET);
    seat_enter(&server->seat, SEAT_TESTED);
    errand_begin(server, &errand, readback);
    errand_read_back(server);
}
