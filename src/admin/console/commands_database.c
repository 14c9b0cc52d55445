/* The commands that concern one database or, without a name, all of them. */
#include "admin/control.h"
#include "console.h"
#include "control/suspend.h"
#include "show/show.h"

const struct error resumed_early = {.code = SQLSTATE_QUERY_CANCELED,
                                    .message = "resumed before the command had finished"};

static bool names_database(const struct session *session)
{
    return session->request.argument[0] != '\0';
}

static bool concerns(const struct session *session, const struct database *database)
{
    return !names_database(session) || strcmp(session->request.argument, database->name) == 0;
}

static void log_command(const struct session *session)
{
    const struct request *request = &session->request;
    if (names_database(session))
        log_write(LEVEL_LOG, "%s '%s' command issued", request->command->name, request->argument);
    else
        log_write(LEVEL_LOG, "%s command issued", request->command->name);
}

/* Runs `act` with the workers halted, on the database that the command names or, with NULL, on all. */
static enum outcome on_database(struct session *session, const char *verb,
                                enum outcome (*act)(struct session *session, struct database *database))
{
    const char *name = session->request.argument;
    if (config_is_console(name))
        return session_error(session, "cannot %s admin db: %s", verb, name);
    workers_halt(NULL);
    struct database *database = name[0] ? registry_database(name) : NULL;
    enum outcome outcome = name[0] && database == NULL ? session_error(session, "no such database: %s", name)
                                                       : act(session, database);
    workers_resume();
    return outcome;
}

static enum outcome on_database_logged(struct session *session, const char *verb,
                                       enum outcome (*act)(struct session *session,
                                                           struct database *database))
{
    enum outcome outcome = on_database(session, verb, act);
    log_command(session);
    return outcome;
}

/* A waiting command finds its database anew, as a reload may have removed it. */
static struct database *named_database(const struct session *session)
{
    struct database *database;
    pthread_mutex_lock(&registry.lock);
    HASH_FIND_STR(registry.databases, session->request.argument, database);
    pthread_mutex_unlock(&registry.lock);
    return database;
}

static enum outcome pause_database(struct session *session, struct database *database)
{
    (void)session;
    if (database == NULL || database->paused_at == 0)
        control_pause(database);
    return COMMAND_WAITS;
}

static enum outcome run_pause(struct session *session)
{
    return control_is_stopped() ? session_error(session, "already suspended/paused")
                                : on_database_logged(session, "pause", pause_database);
}

static enum outcome poll_pause(struct session *session)
{
    const struct database *database = names_database(session) ? named_database(session) : NULL;
    if (names_database(session) && database == NULL)
        return COMMAND_DONE;
    if ((database ? database->paused_at : registry.paused_at) == 0)
        return session_fail(session, &resumed_early);
    return registry_count_servers(database) == 0 ? COMMAND_DONE : COMMAND_WAITS;
}

static void undo_pause(struct session *session)
{
    if (!names_database(session))
        control_resume_all();
}

static enum outcome resume_database(struct session *session, struct database *database)
{
    if (database == NULL && !control_is_stopped())
        return session_error(session, "pooler is not paused/suspended");
    if (database != NULL && database->paused_at == 0)
        return session_error(session, "database %s is not paused", database->name);
    if (database == NULL)
        suspend_end();
    control_set_paused(database, false);
    return COMMAND_DONE;
}

static enum outcome run_resume(struct session *session)
{
    if (registry.shutdown != SHUTDOWN_NONE)
        return session_error(session, "pooler is shutting down");
    if (config_is_console(session->request.argument))
        return session_error(session, "database %s is not paused", session->request.argument);
    return on_database_logged(session, "resume", resume_database);
}

static enum outcome switch_database(struct session *session, struct database *database)
{
    database->disabled = strcmp(session->request.command->name, "DISABLE") == 0;
    return COMMAND_DONE;
}

static enum outcome run_disable_or_enable(struct session *session)
{
    return names_database(session) ? on_database_logged(session, "disable", switch_database)
                                   : session_error(session, "a database is required");
}

static enum outcome reconnect_database(struct session *session, struct database *database)
{
    (void)session;
    control_reconnect(database);
    return COMMAND_DONE;
}

static enum outcome run_reconnect(struct session *session)
{
    return on_database_logged(session, "reconnect", reconnect_database);
}

static enum outcome kill_database(struct session *session, struct database *only)
{
    (void)session;
    for (struct database *database = registry.databases; database != NULL; database = database->hh.next) {
        bool chosen = only ? database == only : !list_empty(&database->pools) && !database->provisional;
        if (chosen && database->paused_at == 0)
            control_set_paused(database, true);
    }
    control_kill(only);
    return COMMAND_WAITS;
}

static enum outcome run_kill(struct session *session)
{
    return control_is_stopped() ? session_error(session, "already suspended/paused")
                                : on_database_logged(session, "kill", kill_database);
}

/* Drops the pools, once their connections have given up their seats. */
static enum outcome poll_kill(struct session *session)
{
    bool closing = false;
    workers_halt(NULL);
    for (struct pool *pool = registry.pools; pool != NULL; pool = pool->hh.next) {
        const struct database *database = pool->key.database;
        if (!concerns(session, database) || database->paused_at == 0)
            continue;
        closing = closing || pool->budgeted > pool->cancels;
        if (pool->clients == 0)
            pool->last_used = 0;
    }
    registry_collect(worker_now());
    workers_resume();
    return closing ? COMMAND_WAITS : COMMAND_DONE;
}

static enum outcome await_close(struct session *session, struct database *only)
{
    (void)only;
    for (struct database *database = registry.databases; database != NULL; database = database->hh.next) {
        if (concerns(session, database) && database->close_awaited_at < database->reconnected_at)
            database->close_awaited_at = worker_now();
    }
    return COMMAND_WAITS;
}

static enum outcome run_wait_close(struct session *session)
{
    return on_database_logged(session, "wait in", await_close);
}

static enum outcome poll_wait_close(struct session *session)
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
    return done ? COMMAND_DONE : COMMAND_WAITS;
}

static enum outcome explain(struct session *session, struct database *database)
{
    show_explanation(session_table(session), database, session->request.value);
    return COMMAND_DONE;
}

static enum outcome run_explain(struct session *session)
{
    if (!names_database(session) || session->request.value[0] == '\0')
        return session_error(session, "a database and a statement are required");
    return on_database(session, "explain", explain);
}

const struct command database_commands[] = {
    {"PAUSE", "PAUSE [<db>]", TAKES_WORD, run_pause, poll_pause, undo_pause},
    {"RESUME", "RESUME [<db>]", TAKES_WORD, run_resume},
    {"DISABLE", "DISABLE <db>", TAKES_WORD, run_disable_or_enable},
    {"ENABLE", "ENABLE <db>", TAKES_WORD, run_disable_or_enable},
    {"RECONNECT", "RECONNECT [<db>]", TAKES_WORD, run_reconnect},
    {"KILL", "KILL [<db>]", TAKES_WORD, run_kill, poll_kill},
    {"WAIT_CLOSE", "WAIT_CLOSE [<db>]", TAKES_WORD, run_wait_close, poll_wait_close},
    {"EXPLAIN", "EXPLAIN <db> <statement>", TAKES_STATEMENT, run_explain, .columns = EXPLANATION_COLUMNS},
    {0},
};
