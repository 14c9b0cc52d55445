#include <stdlib.h>
#include <strings.h>

#include "admin/control.h"
#include "console.h"
#include "proxy/server.h"
#include "show.h"

static const struct {
    const char *name;
    void (*write)(struct buffer *out);
} topics[] = {
    {"CLIENTS", show_clients}, {"CONFIG", show_config},   {"DATABASES", show_databases},
    {"PINS", show_pins},       {"POOLS", show_pools},     {"SERVERS", show_servers},
    {"SHARING", show_sharing}, {"STATE", show_state},     {"STATS", show_stats},
    {"USERS", show_users},     {"VERSION", show_version},
};

static void show_help(struct session *session);

static bool run_show(struct session *session)
{
    if (strcasecmp(session->argument, "HELP") == 0) {
        show_help(session);
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(topics); i++) {
        if (strcasecmp(session->argument, topics[i].name) == 0) {
            workers_halt(NULL);
            topics[i].write(session_output(session));
            workers_resume();
            session_complete(session, "SHOW");
            return false;
        }
    }
    return session_error(session, "invalid command 'SHOW %s', use SHOW HELP;", session->argument);
}

static bool run_reload(struct session *session)
{
    if (session->argument[0] != '\0')
        return session_error(session, "invalid command 'RELOAD %s', use SHOW HELP;", session->argument);
    log_write(LEVEL_LOG, "RELOAD command issued");
    char *problem = control_reload();
    if (problem == NULL)
        session_complete(session, "RELOAD");
    else
        session_fail_command(session,
                             &(struct error){.code = SQLSTATE_CONFIG_FILE_ERROR,
                                             .message = "RELOAD failed, see logs for additional details",
                                             .detail = problem});
    free(problem);
    return false;
}

static bool run_shutdown(struct session *session)
{
    const char *mode = session->argument;
    bool for_clients = strcasecmp(mode, "WAIT_FOR_CLIENTS") == 0;
    if (mode[0] != '\0' && !for_clients && strcasecmp(mode, "WAIT_FOR_SERVERS") != 0)
        return session_error(session, "invalid command 'SHUTDOWN %s', use SHOW HELP;", mode);
    log_write(LEVEL_LOG, "SHUTDOWN %s%scommand issued", mode, mode[0] ? " " : "");
    if (mode[0] == '\0') {
        client_close(session->client, NULL);
        control_exit(EXIT_SUCCESS);
    }
    control_shut_down(for_clients ? SHUTDOWN_WAIT_FOR_CLIENTS : SHUTDOWN_WAIT_FOR_SERVERS);
    session_complete(session, "SHUTDOWN");
    return false;
}

/* Runs `act` with the workers halted, on the database that the command names or, with NULL, on all.
 * Logs the `command`, unless that is NULL. */
static bool on_database(struct session *session, const char *command, const char *verb,
                        bool (*act)(struct session *session, struct database *database))
{
    const char *name = session->argument;
    if (config_is_console(name))
        return session_error(session, "cannot %s admin db: %s", verb, name);
    workers_halt(NULL);
    struct database *database = name[0] ? registry_database(name) : NULL;
    bool accepted = name[0] && database == NULL ? session_error(session, "no such database: %s", name)
                                                : act(session, database);
    workers_resume();
    if (command == NULL)
        return accepted;
    if (accepted && database != NULL)
        log_write(LEVEL_LOG, "%s '%s' command issued", command, name);
    else if (accepted)
        log_write(LEVEL_LOG, "%s command issued", command);
    return accepted;
}

/* A waiting command finds its database anew, as a reload may have removed it. */
static struct database *named_database(const struct session *session)
{
    struct database *database;
    pthread_mutex_lock(&registry.lock);
    HASH_FIND_STR(registry.databases, session->argument, database);
    pthread_mutex_unlock(&registry.lock);
    return database;
}

static bool pause_database(struct session *session, struct database *database)
{
    if (registry.paused_at != 0)
        return session_error(session, "already suspended/paused");
    if (database == NULL || database->paused_at == 0)
        control_set_paused(database, true);
    return true;
}

static bool run_pause(struct session *session)
{
    return on_database(session, "PAUSE", "pause", pause_database);
}

static bool pause_is_done(struct session *session)
{
    const struct database *database = named_database(session);
    if (session->argument[0] == '\0')
        return registry.paused_at == 0 || control_count_servers(NULL) == 0;
    return database == NULL || database->paused_at == 0 || control_count_servers(database) == 0;
}

static void pause_stopped(struct session *session, bool canceled)
{
    if (!canceled || session->argument[0] != '\0')
        return;
    workers_halt(NULL);
    control_set_paused(NULL, false);
    workers_resume();
}

static bool resume_database(struct session *session, struct database *database)
{
    if (registry.shutdown != SHUTDOWN_NONE)
        return session_error(session, "pooler is shutting down");
    if (database == NULL && registry.paused_at == 0)
        return session_error(session, "pooler is not paused/suspended");
    if (database != NULL && database->paused_at == 0)
        return session_error(session, "database %s is not paused", database->name);
    control_set_paused(database, false);
    return true;
}

static bool run_resume(struct session *session)
{
    if (on_database(session, "RESUME", "resume", resume_database))
        session_complete(session, "RESUME");
    return false;
}

static bool reconnect_database(struct session *session, struct database *database)
{
    (void)session;
    control_reconnect(database);
    return true;
}

static bool run_reconnect(struct session *session)
{
    if (on_database(session, "RECONNECT", "reconnect", reconnect_database))
        session_complete(session, "RECONNECT");
    return false;
}

static bool concerns(const struct session *session, const struct database *database)
{
    return session->argument[0] == '\0' || strcmp(session->argument, database->name) == 0;
}

static bool await_close(struct session *session, struct database *only)
{
    (void)only;
    for (struct database *database = registry.databases; database != NULL; database = database->hh.next) {
        if (concerns(session, database) && database->close_awaited_at < database->reconnected_at)
            database->close_awaited_at = worker_now();
    }
    return true;
}

static bool run_wait_close(struct session *session)
{
    return on_database(session, "WAIT_CLOSE", "wait in", await_close);
}

static bool wait_close_is_done(struct session *session)
{
    bool done = true;
    workers_halt(NULL);
    await_close(session, NULL);
    for (unsigned worker = 0; worker < worker_count; worker++) {
        const struct server *server;
        for (uint32_t cursor = 0; done && (server = roster_next(&server_rosters[worker], &cursor)) != NULL;)
            done = !seat_is_obsolete(&server->seat) || !concerns(session, server_pool(server)->key.database);
    }
    workers_resume();
    return done;
}

static bool explain(struct session *session, struct database *database)
{
    show_explanation(session_output(session), database, session->statement);
    return true;
}

static bool run_explain(struct session *session)
{
    if (session->argument[0] == '\0' || session->statement[0] == '\0')
        return session_error(session, "a database and a statement are required");
    if (on_database(session, NULL, "explain", explain))
        session_complete(session, "EXPLAIN");
    return false;
}

static const struct command commands[] = {
    {"SHOW", NULL, run_show, .for_stats_users = true},
    {"SELECT", NULL, run_show, .for_stats_users = true},
    {"EXPLAIN", "EXPLAIN <db> <statement>", run_explain, .takes_statement = true},
    {"RELOAD", "RELOAD", run_reload},
    {"PAUSE", "PAUSE [<db>]", run_pause, pause_is_done, pause_stopped},
    {"RESUME", "RESUME [<db>]", run_resume},
    {"RECONNECT", "RECONNECT [<db>]", run_reconnect},
    {"WAIT_CLOSE", "WAIT_CLOSE [<db>]", run_wait_close, wait_close_is_done},
    {"SHUTDOWN", "SHUTDOWN [WAIT_FOR_CLIENTS|WAIT_FOR_SERVERS]", run_shutdown},
};

static void show_help(struct session *session)
{
    struct buffer usage = {0};
    buffer_printf(&usage, "\n\tSHOW HELP");
    for (size_t i = 0; i < COUNT_OF(topics); i++)
        buffer_printf(&usage, "|%s", topics[i].name);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (commands[i].usage != NULL)
            buffer_printf(&usage, "\n\t%s", commands[i].usage);
    }
    put_error(session_output(session), "NOTICE",
              &(struct error){
                  .code = SQLSTATE_SUCCESS, .message = "Console usage", .detail = buffer_string(&usage)});
    buffer_free(&usage);
    session_complete(session, "SHOW");
}

const struct command *command_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcasecmp(name, commands[i].name) == 0)
            return &commands[i];
    }
    return NULL;
}
