/* Asking a server for a user's secret, at every login, so that a change counts at once. The login queues in
 * auth_user's pool as a guest with no settings, so the prelude clears whatever the connection held. */
#include <stdlib.h>

#include "login.h"
#include "query/link.h"
#include "query/prelude.h"
#include "upkeep/errand.h"
#include "upkeep/upkeep.h"
#include "wire/writer.h"

/* Where to ask if the server lacks the client's own database. */
#define MAINTENANCE_DATABASE "postgres"

/* Set once, or logins could steer it and so tell which names follow it. */
static _Atomic enum secret_kind first_kind_found;

bool auth_query_finds_scram(void)
{
    return first_kind_found == SECRET_NONE || first_kind_found == SECRET_SCRAM;
}

static struct auth_source source_of(const struct login *login)
{
    const struct config_database *entry = config_database(login->config, login->database);
    bool takes_fallback = entry == NULL && !config_is_console(login->database);
    return config_auth_source(login->config, takes_fallback ? login->config->fallback : entry);
}

static void leave_pool(struct client *client)
{
    exchange_end(client);
    if (client->lane != NULL)
        registry_dismiss(client->lane->pool, NULL);
    client->lane = NULL;
    client->state = CLIENT_LOGIN;
    client->login->step = LOGIN_CHECKING;
}

static void go_on(struct client *client)
{
    leave_pool(client);
    authenticate_by_method(client);
}

/* False if the pooler has no such database. */
static bool queue_in(struct client *client, const char *database, bool on_demand)
{
    if (on_demand && !registry_has_room_for_guest(database, source_of(client->login).user)) {
        client_fail(client, &too_many_unproven_pools);
        return true;
    }
    struct pool *pool = registry_admit_guest(database, source_of(client->login).user, on_demand);
    if (pool == NULL)
        return false;
    client->lane = pool_lane(pool);
    client->mode = POOL_TRANSACTION;
    client->login->step = LOGIN_LOOKING_UP;
    if (pool->key.database->disabled) {
        char *message = xasprintf("authentication database \"%s\" is disabled", database);
        client_refuse(client, message,
                      &(struct error){.code = SQLSTATE_NOT_IN_PREREQUISITE_STATE, .message = message});
        free(message);
    } else {
        exchange_begin(client);
        link_wait(client);
    }
    return true;
}

void auth_query_begin(struct client *client)
{
    struct login *login = client->login;
    const char *dbname = source_of(login).dbname, *database = dbname ? dbname : login->database;
    login->looked_up_at = clock_read();
    /* Anyone else is refused as usual, or the error would tell which names auth_file has. */
    if (config_is_console(database) &&
        (dbname != NULL || config_lists_console_user(registry.config, login->user))) {
        authenticate_misconfigured(client, "cannot use the reserved \"%s\" database as an auth_dbname",
                                   database);
    } else if (source_of(login).query == NULL) {
        authenticate_misconfigured(client, "auth_user is set, but auth_query is empty");
    } else if (queue_in(client, database, dbname == NULL)) {
        return;
    } else if (dbname != NULL) {
        authenticate_misconfigured(client, "authentication database \"%s\" is not configured.", dbname);
    } else {
        login->looked_up_at = config_is_console(database) ? 0 : login->looked_up_at;
        client_log(client, LEVEL_LOG, "auth_query cannot run in database %s; set auth_dbname", database);
        go_on(client);
    }
}

static void note_fault(struct server *server, const char *message)
{
    errand_note_error(server, &(struct error){.code = SQLSTATE_CONFIG_FILE_ERROR, .message = message});
}

static bool is_text(struct bytes value, size_t longest)
{
    return value.data != NULL && value.size > 0 && value.size <= longest &&
           memchr(value.data, '\0', value.size) == NULL;
}

static void take_row(struct server *server, struct bytes row)
{
    struct login *login = server->client->login;
    struct bytes columns[2];
    if (read_row(row, columns, COUNT_OF(columns)) != COUNT_OF(columns)) {
        note_fault(server, "expected 2 columns from auth_query: the name and the secret");
    } else if (!is_text(columns[0], CONFIG_MAX_USER_NAME)) {
        note_fault(server, "auth_query response contained null, empty or overlong user name");
    } else {
        free(login->user);
        free_secret(login->secret);
        login->user = xmemdup(columns[0].data, columns[0].size);
        login->secret =
            is_text(columns[1], CONFIG_MAX_SECRET) ? xmemdup(columns[1].data, columns[1].size) : xstrdup("");
    }
}

static void on_answered(struct server *server)
{
    struct client *client = server->client;
    struct login *login = client->login;
    const struct error *error = server->errand_error;
    /* No role has a name that is not valid text. */
    bool failed = error != NULL && !error_is(error, SQLSTATE_BAD_ENCODING);
    if (failed)
        server_log(server, LEVEL_ERROR, "S: error in auth_query: ERROR: %s", error->message);
    link_detach(server);
    if (failed || server->replies.status != 'I')
        server_close(server, "error response from auth_query");
    else
        upkeep_return(server);

    /* Or whoever controls the query's result could borrow the password that auth_file has for that name. */
    bool is_listed = config_secret(registry.config, login->user) != NULL;
    if (is_listed)
        client_log(client, LEVEL_WARNING,
                   "auth_query returned a name that is in auth_file, which alone decides for it");
    if (error != NULL || is_listed) {
        free_secret(login->secret);
        login->secret = NULL;
    }
    if (first_kind_found == SECRET_NONE)
        first_kind_found = secret_kind(login->secret);
    if (login->secret == NULL && configured()->log_connections)
        client_log(client, LEVEL_LOG, "login failed: db=%s", login->database);
    if (failed && login->missing_database == NULL) {
        leave_pool(client);
        authenticate_misconfigured(client, "auth_query failed; check it by running it as auth_user");
    } else {
        go_on(client);
    }
    login_resume(client);
}

void auth_query_send(struct server *server)
{
    static const struct errand asking = {.done = on_answered};
    static const struct row_taker rows = {take_row};
    struct client *client = server->client;
    struct backend *backend = &server->backend;
    client->state = CLIENT_FINISHING;
    client->login->looked_up_at = clock_read();
    backend->dirty |= backend->unreset;
    prelude_send(server);
    backend->owner = server->id;
    seat_enter(&server->seat, SEAT_TESTED);
    errand_begin(server, &asking, NULL);
    errand_query_with(server, source_of(client->login).query, client->login->user, &rows);
}

void auth_query_fail(struct client *client, const struct error *error)
{
    /* The server's own words, and details, are about auth_user. */
    bool is_passing = error_is(error, SQLSTATE_CANNOT_CONNECT_NOW) ||
                      error_is(error, SQLSTATE_ADMIN_SHUTDOWN) ||
                      (error->body.size == 0 && !error_is(error, SQLSTATE_INVALID_AUTHORIZATION));
    if (is_passing)
        client_refuse(client, error->message,
                      &(struct error){.code = error->code, .message = error->message});
    else
        authenticate_misconfigured(client, "auth_query cannot run as auth_user \"%s\": %s",
                                   client->lane->pool->key.user->name, error->message);
}

/* PostgreSQL says that a database is missing only after the password, and tools that create one rely on that.
 * So the user is looked up elsewhere, for no other purpose than to be told. */
void auth_query_found_no_server(struct client *client, const struct error *error)
{
    struct login *login = client->login;
    bool is_missing = error_is(error, SQLSTATE_UNKNOWN_DATABASE) && source_of(login).dbname == NULL;
    if (!is_missing && login->missing_database == NULL) {
        auth_query_fail(client, error);
        return;
    }
    bool is_first = login->missing_database == NULL;
    if (is_first) {
        login->missing_database = error_copy(error);
        client_log(client, LEVEL_LOG, "auth_query cannot run: %s; set auth_dbname", error->message);
    }
    leave_pool(client);
    if (!is_first || !queue_in(client, MAINTENANCE_DATABASE, true))
        go_on(client);
    login_resume(client);
}
