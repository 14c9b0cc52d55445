#include "console.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "wire/writer.h"

#define POLL_INTERVAL MILLISECONDS(10)

enum {
    MAX_COMMAND_SIZE = 64 * 1024
};

struct buffer *session_output(struct session *session)
{
    return stream_output(&session->client->stream);
}

void session_complete(struct session *session, const char *tag)
{
    put_text_message(session_output(session), 'C', tag);
    put_ready(session_output(session), 'I');
}

void session_fail_command(struct session *session, const struct error *error)
{
    put_error(session_output(session), "ERROR", error);
    put_ready(session_output(session), 'I');
}

bool session_error(struct session *session, const char *format, ...)
{
    char message[512];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    session_fail_command(session, &(struct error){.code = SQLSTATE_PROTOCOL_VIOLATION, .message = message});
    return false;
}

static const char *skip_space(const char *c)
{
    while (isspace((unsigned char)*c))
        c++;
    return c;
}

/* Letters, digits and _, or anything in double quotes. Returns what follows it, or NULL. */
static const char *read_word(const char *c, struct buffer *word)
{
    if (*c != '"') {
        for (; isalnum((unsigned char)*c) || *c == '_'; c++)
            put_byte(word, *c);
        return skip_space(c);
    }
    for (c++; *c != '"' || *++c == '"'; c++) {
        if (*c == '\0')
            return NULL;
        put_byte(word, *c);
    }
    return skip_space(c);
}

static void stop_waiting(struct session *session, bool canceled)
{
    const struct command *command = session->waiting;
    session->waiting = NULL;
    alarm_clear(&session->poll);
    if (command->stopped != NULL)
        command->stopped(session, canceled);
}

static void poll_command(struct session *session)
{
    const struct command *command = session->waiting;
    if (!command->is_done(session)) {
        alarm_set(&session->poll, worker_now() + POLL_INTERVAL);
        return;
    }
    stop_waiting(session, false);
    session_complete(session, command->name);
}

static void on_poll(struct alarm *alarm)
{
    struct session *session = CONTAINER_OF(alarm, struct session, poll);
    poll_command(session);
    client_proceed(session->client);
}

static void run(struct session *session, const char *text)
{
    struct buffer name = {0}, argument = {0};
    const char *rest = read_word(skip_space(text), &name);
    rest = rest ? read_word(rest, &argument) : NULL;
    const struct command *command = rest ? command_named(buffer_string(&name)) : NULL;
    if (command != NULL && !command->takes_statement && *skip_space(rest + (*rest == ';')) != '\0')
        command = NULL;
    session->statement = rest;
    snprintf(session->argument, sizeof session->argument, "%s", buffer_string(&argument));

    if (command == NULL) {
        session_error(session, "invalid command '%s', use SHOW HELP;", text);
    } else if (buffer_size(&argument) >= sizeof session->argument) {
        session_error(session, "bad arguments");
    } else if (!session->admin && !command->for_stats_users) {
        session_error(session, "admin access needed");
    } else if (command->run(session)) {
        session->waiting = command;
        poll_command(session);
    }
    buffer_free(&name);
    buffer_free(&argument);
}

static void take_message(struct session *session, const struct message *message)
{
    struct reader reader = reader_over(message_body(message));
    const char *text = reader_cstring(&reader);
    if (message->type == 'X') {
        client_close(session->client, "client close request");
    } else if (message->type == 'Q' && configured()->disable_pqexec) {
        client_fail_with(session->client, SQLSTATE_PROTOCOL_VIOLATION, "PQexec disallowed");
    } else if (message->type == 'Q' && reader_finished(&reader)) {
        run(session, text);
    } else {
        if (message->type == 'P' || message->type == 'B' || message->type == 'E')
            session_error(session, "extended query protocol not supported by admin console");
        else
            session_error(session, "unsupported packet type for admin console: %d", message->type);
        client_fail_with(session->client, SQLSTATE_PROTOCOL_VIOLATION, "bad packet");
    }
}

static bool on_input(void *context)
{
    struct session *session = context;
    struct client *client = session->client;
    /* Closing the client frees the session. */
    while (client->state == CLIENT_CONSOLE && session->waiting == NULL &&
           !stream_congested(&client->stream)) {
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
        take_message(session, &message);
        stream_consume(&client->stream, message.size);
    }
    return false;
}

static void *on_opened(struct client *client, bool admin)
{
    struct session *session = xmalloc(sizeof *session);
    *session = (struct session){.client = client, .admin = admin};
    alarm_init(&session->poll, on_poll);
    return session;
}

static void on_canceled(void *context)
{
    struct session *session = context;
    if (session->waiting == NULL)
        return;
    stop_waiting(session, true);
    session_fail_command(session, &canceled_by_user);
    client_proceed(session->client);
}

static void on_closed(void *context)
{
    struct session *session = context;
    if (session->waiting != NULL)
        stop_waiting(session, false);
    free(session);
}

const struct console_hooks console_hooks = {on_opened, on_input, on_canceled, on_closed};
