#include "console.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "control/control_takeover.h"
#include "control/suspend.h"
#include "survey/console_stats.h"
#include "wire/writer.h"

#define POLL_INTERVAL MILLISECONDS(10)

enum {
    MAX_COMMAND_SIZE = 64 * 1024,
    /* With this much unsent, the next command waits. */
    OUTPUT_BACKLOG = 64 * 1024,
};

static unsigned session_count;

struct buffer *session_output(struct session *session)
{
    return stream_output(&session->client->stream);
}

struct table *session_table(struct session *session)
{
    if (session->executing != NULL) {
        session->table = extended_table(session);
    } else {
        session->table = table_for(session_output(session), request_columns(&session->request), 0);
        put_row_description(session_output(session), request_columns(&session->request), 0);
    }
    return &session->table;
}

void session_notice(struct session *session, const char *message, const char *detail)
{
    put_error(session_output(session), "NOTICE",
              &(struct error){.code = SQLSTATE_SUCCESS, .message = message, .detail = detail});
}

enum outcome session_fail(struct session *session, const struct error *error)
{
    /* A mistyped SET is quoted in its error, and its value may be a secret. */
    int length = (int)strlen(error->message);
    const char *setting = strcasestr(error->message, "ldap");
    if (setting != NULL)
        length = (int)(setting - error->message) + (int)strcspn(setting, " =");
    log_write(LEVEL_ERROR, "%.*s", length, error->message);
    if (configured()->log_pooler_errors)
        client_log(session->client, LEVEL_WARNING, "pooler error: %.*s", length, error->message);
    put_error(session_output(session), "ERROR", error);
    return COMMAND_FAILED;
}

enum outcome session_error(struct session *session, const char *format, ...)
{
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    return session_fail(session, &(struct error){.code = SQLSTATE_PROTOCOL_VIOLATION, .message = message});
}

static void answer(struct session *session, enum outcome outcome)
{
    const char *tag = outcome == COMMAND_FAILED ? NULL
                      : session->tag            ? session->tag
                                                : session->request.command->name;
    if (session->executing == NULL) {
        if (tag != NULL)
            put_text_message(session_output(session), 'C', tag);
        put_ready(session_output(session), 'I');
    } else if (tag != NULL) {
        extended_complete(session, tag);
    } else {
        session->skipping = true;
    }
    session->executing = NULL;
    request_free(&session->request);
    free(session->tag);
    session->tag = NULL;
}

static void go_on(struct session *session, enum outcome outcome)
{
    if (outcome == COMMAND_WAITS)
        outcome = session->request.command->poll(session);
    if (session->client->state != CLIENT_CONSOLE)
        return;
    if (outcome == COMMAND_WAITS)
        alarm_set(&session->poll, worker_now() + POLL_INTERVAL);
    else
        answer(session, outcome);
}

static bool is_waiting(const struct session *session)
{
    return session->request.command != NULL;
}

static void on_poll(struct alarm *alarm)
{
    struct session *session = CONTAINER_OF(alarm, struct session, poll);
    if (is_waiting(session))
        go_on(session, COMMAND_WAITS);
    client_proceed(session->client);
}

void session_run(struct session *session, const char *text)
{
    console_count_command();
    char *problem = request_parse(&session->request, text);
    if (problem != NULL)
        go_on(session, session_error(session, "%s", problem));
    else if (!session->admin && !session->request.command->for_stats_users)
        go_on(session, session_error(session, "admin access needed"));
    else if (!control_is_in_charge() && !session->request.command->for_stats_users)
        go_on(session, session_error(session, "another process has taken over: connect again"));
    else
        go_on(session, session->request.command->run(session));
    free(problem);
}

static void take_query(struct session *session, const struct message *message)
{
    struct reader reader = reader_over(message_body(message));
    const char *text = reader_cstring(&reader);
    if (configured()->disable_pqexec) {
        client_fail_with(session->client, SQLSTATE_PROTOCOL_VIOLATION, "PQexec disallowed");
    } else if (!reader_finished(&reader)) {
        client_fail_with(session->client, SQLSTATE_PROTOCOL_VIOLATION, "bad packet");
    } else {
        extended_interrupt(session);
        session_run(session, text);
    }
}

static void take_message(struct session *session, const struct message *message)
{
    if (message->type == 'X') {
        client_close(session->client, "client close request");
    } else if (message->type == 'Q') {
        if (!session->skipping)
            take_query(session, message);
    } else if (!extended_take(session, message)) {
        session_error(session, "unsupported packet type for admin console: %d", message->type);
        client_fail_with(session->client, SQLSTATE_PROTOCOL_VIOLATION, "bad packet");
    }
}

static bool on_input(void *context)
{
    struct session *session = context;
    struct client *client = session->client;
    while (client->state == CLIENT_CONSOLE && !is_waiting(session) && !stream_congested(&client->stream)) {
        struct message message;
        if (!message_peek(stream_input(&client->stream), &message))
            return true;
        if (!message_valid(&message, MAX_COMMAND_SIZE)) {
            client_fail_with(client, SQLSTATE_PROTOCOL_VIOLATION,
                             "bad packet header: invalid message length");
            break;
        }
        if (!message_complete(&message))
            return true;
        if (buffer_size(session_output(session)) >= OUTPUT_BACKLOG) {
            /* Whether the client keeps up shows only after the flush. */
            alarm_set(&session->poll, worker_now());
            break;
        }
        take_message(session, &message);
        stream_consume(&client->stream, message.size);
    }
    return false;
}

static void on_release(struct task *task)
{
    struct session *session = CONTAINER_OF(task, struct session, release);
    extended_interrupt(session);
    extended_deallocate(session, NULL);
    request_free(&session->request);
    free(session->tag);
    free(session);
}

static void *on_opened(struct client *client, bool admin)
{
    struct session *session = xmalloc(sizeof *session);
    *session = (struct session){.client = client, .admin = admin};
    alarm_init(&session->poll, on_poll);
    task_init(&session->release, on_release);
    session_count++;
    return session;
}

static void on_canceled(void *context)
{
    struct session *session = context;
    if (!is_waiting(session))
        return;
    alarm_clear(&session->poll);
    if (session->request.command->undo != NULL)
        session->request.command->undo(session);
    answer(session, session_fail(session, &canceled_by_user));
    client_proceed(session->client);
}

static void on_closed(void *context)
{
    struct session *session = context;
    alarm_clear(&session->poll);
    /* A command may have closed its own client, and still be running. */
    worker_defer(&session->release);
    /* Nobody could connect to resume. */
    if (--session_count == 0 && suspend_is_on()) {
        log_write(LEVEL_LOG, "admin disappeared when suspended, doing RESUME");
        suspend_end();
    }
}

static bool is_at_rest(void *context)
{
    const struct session *session = context;
    return !is_waiting(session) && !session->awaits_sync && !suspend_is_on();
}

const struct console_hooks console_hooks = {on_opened,  on_input,      on_canceled,     on_closed,
                                            is_at_rest, extended_save, extended_restore};
