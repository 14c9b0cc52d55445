/* The commands that concern the whole process, or the session itself. */
#include <stdlib.h>
#include <strings.h>

#include "admin/control.h"
#include "console.h"
#include "control/suspend.h"
#include "show/show.h"
#include "takeover/takeover.h"

static const struct command *const command_tables[] = {process_commands, database_commands, host_commands,
                                                       cache_commands};

const struct command *command_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(command_tables); i++) {
        for (const struct command *command = command_tables[i]; command->name != NULL; command++) {
            if (strcasecmp(name, command->name) == 0)
                return command;
        }
    }
    return NULL;
}

static void show_help(struct session *session)
{
    struct buffer usage = {0};
    topics_describe(&usage);
    for (size_t i = 0; i < COUNT_OF(command_tables); i++) {
        for (const struct command *command = command_tables[i]; command->name != NULL; command++) {
            if (command->usage != NULL)
                buffer_printf(&usage, "\n\t%s", command->usage);
        }
    }
    session_notice(session, "Console usage", buffer_string(&usage));
    buffer_free(&usage);
}

static enum outcome run_show(struct session *session)
{
    const struct topic *topic = session->request.topic;
    if (topic->for_admins && !session->admin)
        return session_error(session, "admin access needed");
    if (topic->write != NULL)
        topic->write(session_table(session));
    else if (topic->constant != NULL)
        cell_text(session_table(session), topic->constant);
    else
        show_help(session);
    session->tag = xstrdup("SHOW");
    return COMMAND_DONE;
}

/* Frees the problem. */
static enum outcome fail_because(struct session *session, const char *code, const char *message,
                                 char *problem)
{
    session_fail(session, &(struct error){.code = code, .message = message, .detail = problem});
    free(problem);
    return COMMAND_FAILED;
}

static enum outcome run_set(struct session *session)
{
    const struct request *request = &session->request;
    const struct topic *topic = topic_named(request->argument);
    if (topic != NULL && topic->constant != NULL) {
        session_notice(session, "SET ignored", NULL);
        return COMMAND_DONE;
    }
    if (!session->admin)
        return session_error(session, "admin access needed");

    char *notice = NULL, *problem = control_set(request->argument, request->value, &notice);
    if (notice != NULL)
        session_notice(session, notice, NULL);
    free(notice);
    if (problem != NULL)
        return fail_because(session, SQLSTATE_PROTOCOL_VIOLATION, "SET failed", problem);
    log_write(LEVEL_LOG, "SET '%s' command issued", request->argument);
    session->tag = xasprintf("SET %s=%s", request->argument, request->value);
    return COMMAND_DONE;
}

static enum outcome run_reload(struct session *session)
{
    log_write(LEVEL_LOG, "RELOAD command issued");
    char *problem = control_reload();
    return problem == NULL ? COMMAND_DONE
                           : fail_because(session, SQLSTATE_CONFIG_FILE_ERROR,
                                          "RELOAD failed, see logs for additional details", problem);
}

static uint64_t doomed_id;
static _Atomic bool doomed_found;

static void kill_doomed_client(void)
{
    struct client *client;
    for (uint32_t cursor = 0; (client = roster_next(&client_rosters[worker_index], &cursor)) != NULL;) {
        if (client->id == doomed_id) {
            doomed_found = true;
            client_fail_with(client, SQLSTATE_ADMIN_SHUTDOWN, "admin forced disconnect");
            return;
        }
    }
}

static enum outcome run_kill_client(struct session *session)
{
    const char *id = session->request.argument;
    if (id[0] == '\0' || id[strspn(id, "0123456789")] != '\0')
        return session_error(session, "invalid client pointer supplied");
    doomed_id = strtoull(id, NULL, 10);
    doomed_found = false;
    workers_halt(kill_doomed_client);
    workers_resume();
    kill_doomed_client();
    if (!doomed_found)
        return session_error(session, "client not found");
    log_write(LEVEL_LOG, "KILL_CLIENT '%s' command issued", id);
    return COMMAND_DONE;
}

static bool has_paused_database(void)
{
    struct listing databases = list_databases();
    bool paused = false;
    for (size_t i = 0; i < databases.count && !paused; i++) {
        const struct database *database = databases.rows[i].item;
        paused = database != NULL && database->paused_at != 0;
    }
    free(databases.rows);
    return paused;
}

static enum outcome run_suspend(struct session *session)
{
    if (control_is_stopped())
        return session_error(session, "already suspended/paused");
    if (registry.shutdown != SHUTDOWN_NONE)
        return session_error(session, "pooler is shutting down");
    if (takeover_predecessor() != 0 || takeover_has_successor())
        return session_error(session, "cannot suspend during a takeover");
    if (has_paused_database())
        return session_error(session, "cannot suspend with paused databases");
    log_write(LEVEL_LOG, "SUSPEND command issued");
    suspend_begin();
    return COMMAND_WAITS;
}

static enum outcome poll_suspend(struct session *session)
{
    if (!suspend_is_on())
        return session_fail(session, &resumed_early);
    return suspend_is_draining() ? COMMAND_WAITS : COMMAND_DONE;
}

static void undo_suspend(struct session *session)
{
    (void)session;
    suspend_end();
}

static enum outcome run_shutdown(struct session *session)
{
    const char *mode = session->request.argument;
    if (mode[0] == '\0') {
        log_write(LEVEL_LOG, "SHUTDOWN command issued");
        /* Or the workers would go on when this client is closed. */
        workers_halt(NULL);
        client_close(session->client, NULL);
        control_exit(EXIT_SUCCESS);
    }
    bool for_clients = strcasecmp(mode, "WAIT_FOR_CLIENTS") == 0;
    if (!for_clients && strcasecmp(mode, "WAIT_FOR_SERVERS") != 0)
        return session_refuse_syntax(session);
    log_write(LEVEL_LOG, "SHUTDOWN WAIT_FOR_%s command issued", for_clients ? "CLIENTS" : "SERVERS");
    control_shut_down(for_clients ? SHUTDOWN_WAIT_FOR_CLIENTS : SHUTDOWN_WAIT_FOR_SERVERS);
    suspend_end();
    return COMMAND_DONE;
}

/* Some drivers close their statements this way. */
static enum outcome run_deallocate(struct session *session)
{
    const char *name = session->request.argument;
    bool all = strcasecmp(name, "ALL") == 0;
    if (name[0] == '\0')
        return session_refuse_syntax(session);
    if (!extended_deallocate(session, all ? NULL : name))
        return fail_because(session, SQLSTATE_INVALID_STATEMENT_NAME, "prepared statement does not exist",
                            NULL);
    session->tag = all ? xstrdup("DEALLOCATE ALL") : NULL;
    return COMMAND_DONE;
}

const struct command process_commands[] = {
    {"SHOW", NULL, TAKES_TOPIC, run_show, .for_stats_users = true},
    {"SELECT", NULL, TAKES_TOPIC, run_show, .for_stats_users = true},
    {"DEALLOCATE", NULL, TAKES_WORD, run_deallocate, .for_stats_users = true},
    {"SET", "SET key = arg", TAKES_SETTING, run_set, .for_stats_users = true},
    {"RELOAD", "RELOAD", TAKES_NOTHING, run_reload},
    {"KILL_CLIENT", "KILL_CLIENT <client_id>", TAKES_WORD, run_kill_client},
    {"SUSPEND", "SUSPEND", TAKES_NOTHING, run_suspend, poll_suspend, undo_suspend},
    {"SHUTDOWN", "SHUTDOWN [WAIT_FOR_CLIENTS|WAIT_FOR_SERVERS]", TAKES_WORD, run_shutdown},
    {0},
};
