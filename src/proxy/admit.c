/* An authenticated client joins its pool or the console, and is greeted. */
#include <stdlib.h>

#include "cancel.h"
#include "errand.h"
#include "exchange.h"
#include "link.h"
#include "login.h"
#include "prelude.h"
#include "wire/writer.h"

static void send_greeting(struct client *client, const struct settings *reported)
{
    client_report(client, reported);
    struct buffer *out = client_output(client);
    size_t mark = message_begin(out, 'K');
    put_u32(out, cancel_pid(client));
    put_u32(out, client->cancel_secret);
    message_end(out, mark);
    put_ready(out, 'I');
}

/* Takes over the greeting's references. */
static void greet(struct client *client, struct greeting greeting)
{
    settings_replace(&client->startup, greeting.settings);
    settings_replace(&client->settings, settings_ref(greeting.settings));
    if (log_enabled(LEVEL_DEBUG))
        client_log(client, LEVEL_DEBUG, "logged in, in %s mode", pool_mode_name(client->mode));
    send_greeting(client, greeting.reported);
    settings_unref(greeting.reported);
    login_free(client);
    exchange_end(client);
    client->state = CLIENT_IDLE;
}

void login_greet_console(struct client *client)
{
    static const struct setting fixed[] = {
        {"server_version", PGBOUNCER_VERSION "/bouncer"},
        {"client_encoding", "UTF8"},
        {"server_encoding", "UTF8"},
        {"DateStyle", "ISO"},
        {"TimeZone", "GMT"},
        {"standard_conforming_strings", "on"},
        {"is_superuser", "on"},
    };
    struct settings_builder builder = {0};
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        settings_add(&builder, fixed[i].name, fixed[i].value);
    settings_add(&builder, APPLICATION_NAME, settings_get(client->startup, APPLICATION_NAME));
    const struct settings *reported = settings_build(&builder);
    send_greeting(client, reported);
    settings_unref(reported);
}

static void admit_to_console(struct client *client)
{
    struct login *login = client->login;
    login->admin = login->admin || name_list_contains(&configured()->admin_users, login->user);
    if (login->admin || name_list_contains(&configured()->stats_users, login->user) ||
        configured()->auth_type == AUTH_ANY)
        client_move_to_console(client);
    else
        client_fail_with(client, SQLSTATE_INVALID_AUTHORIZATION, "not allowed");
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
        greet(client, greeting);
    return known;
}

static void admit_to_pool(struct client *client)
{
    struct login *login = client->login;
    struct error error;
    struct pool *pool = registry_admit(login->database, login->user, &client->user, &error);
    if (pool == NULL) {
        client->user = NULL;
        if (configured()->log_connections)
            client_log(client, LEVEL_LOG, "login failed: db=%s user=%s", login->database, login->user);
        client_fail(client, &error);
        return;
    }
    client->lane = pool_lane(pool);
    client->mode = (uint8_t)pool->limits.pool_mode;
    client->settings = settings_ref(client->startup);
    client->has_backend_options = has_backend_options(client->startup);
    if (login->revealed_keys)
        pool_retry_now(pool);

    if (configured()->auth_type == AUTH_ANY && pool->key.database->entry->user == NULL) {
        client_log(client, LEVEL_ERROR, "auth_type = any needs a forced user in the database's entry");
        client_fail_with(client, SQLSTATE_CONFIG_FILE_ERROR, "bouncer config error");
    } else if (!greet_from_memory(client)) {
        exchange_begin(client);
        link_wait(client);
    }
}

void login_authenticated(struct client *client)
{
    put_auth_request(client_output(client), AUTH_REQUEST_OK, bytes_of(""));
    if (config_is_console(client->login->database))
        admit_to_console(client);
    else if (registry.shutdown != SHUTDOWN_NONE && client->remote.family == AF_UNIX)
        client_fail_with(client, SQLSTATE_CANNOT_CONNECT_NOW, "pooler is shutting down");
    else
        admit_to_pool(client);
}

bool login_greet_unchecked(struct client *client)
{
    struct greeting greeting;
    if (!greetings_guess(&client->lane->pool->greetings, client->startup, &greeting))
        return false;
    pool_dequeue(client->lane, &client->exchange->waiter);
    greet(client, greeting);
    client_proceed(client);
    return true;
}

static void on_parameters_tried(struct server *server)
{
    struct client *client = server->client;
    struct greeting greeting = {settings_ref(client->startup), settings_ref(server->backend.reported)};
    if (server->errand_error == NULL)
        settings_replace(&greeting.settings, readback_settings(&client->exchange->readback, client->startup,
                                                               server_pool(server)->key.user->name));
    greetings_learn(&client->lane->pool->greetings, client->startup, greeting);
    greet(client, greeting);
    settings_replace(&server->backend.held, prelude_wanted_settings(server, client));
    link_release(server);
    client_proceed(client);
}

/* The values are read back, so that clients that spell one differently still have equal settings. */
void login_try_parameters(struct client *client)
{
    static const struct errand errand = {.done = on_parameters_tried};
    struct server *server = client->server;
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
