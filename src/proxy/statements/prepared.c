/* A client's Parse, Bind, Describe and Close. Where the answer depends on a message that is still in flight
 * and could fail, the next one waits: guessing would run the wrong statement. */
#include "prepared.h"

#include <stdlib.h>

#include "commands.h"
#include "query/effects.h"
#include "query/judge.h"
#include "query/request.h"
#include "wire/writer.h"

const struct error too_many_statements = {
    .code = SQLSTATE_LIMIT_EXCEEDED,
    .message = "prepared statements take too much memory",
    .detail = "A statement may have 16 MB, and all those of a client 64 MB.",
    .hint = "Close statements that are no longer needed.",
};

static enum progress forward_unchanged(struct client *client, const struct message *message)
{
    return forward_from(client, message, 0, FOR_CLIENT, NULL);
}

/* The unnamed statement */

static void change_unnamed(struct client *client, const struct statement *statement)
{
    client->exchange->statements.unnamed_changes++;
    statement_replace(&client->exchange->statements.unnamed, statement_ref(statement));
    statement_replace(&client->server->backend.unnamed, statement_ref(statement));
}

void unnamed_ended(struct server *server, const struct owed *entry, enum outcome outcome)
{
    struct client *client = server->client;
    const struct statement *statement = entry->subject;
    client->exchange->statements.unnamed_changes--;
    if (outcome != CONFIRMED && server->backend.unnamed == statement)
        statement_replace(&server->backend.unnamed, NULL);
    /* A Parse drops the old statement before it can fail. */
    if (outcome != SKIPPED)
        statement_replace(&client->unnamed, outcome == CONFIRMED ? statement_ref(statement) : NULL);
    statement_unref(statement);
}

enum progress prepared_forward_unnamed_end(struct client *client, const struct message *message)
{
    if (client->unnamed == NULL && client->exchange->statements.unnamed_changes == 0) {
        statement_replace(&client->server->backend.unnamed, NULL);
        return forward_unchanged(client, message);
    }
    change_unnamed(client, NULL);
    return forward_from(client, message, 0, FOR_UNNAMED, NULL);
}

static bool bind_follows(const struct client *client, const struct message *message)
{
    struct bytes rest = bytes_after(client_unsent(client), message->size);
    return rest.size > 0 && rest.data[0] == 'B';
}

static enum progress parse_unnamed(struct client *client, const struct message *message,
                                   const struct statement *statement)
{
    change_unnamed(client, statement);
    /* Most unnamed statements are run at once and never again, and are not worth describing. */
    if (bind_follows(client, message))
        return forward_from(client, message, 0, FOR_UNNAMED, statement);
    struct parse *parse = parse_begin(client, NULL, statement);
    forward_from(client, message, message->size, FOR_PARSE, parse);
    parse_describe(client->server, parse);
    statement_unref(statement);
    return MOVED_ON;
}

/* Parse */

/* The server says so itself, in its own words and after any error in the text. */
static enum progress parse_duplicate(struct client *client, const struct message *message, const char *name)
{
    if (alias_find(&client->server->backend.copies, name) != NULL)
        return forward_unchanged(client, message);
    client_log(client, LEVEL_LOG, "prepared statement '%s' was already prepared", name);
    replay_as_alias(client, name, NULL);
    return forward_after_replies(client);
}

static enum progress parse_named(struct client *client, const struct message *message, const char *name,
                                 const struct statement *statement)
{
    struct parse *parse = parse_begin(client, prepared_add(&client->prepared, name, statement), statement);
    client->lane->stats.of[STAT_CLIENT_PARSES]++;
    forward_from(client, message, message->size, FOR_PARSE, parse);
    parse_describe(client->server, parse);
    return MOVED_ON;
}

static enum progress parse_oversized(struct client *client, const struct message *message, const char *name)
{
    if (name[0] != '\0')
        return forward_refusal(client, &too_many_statements);
    /* It cannot be kept, so it lasts only as long as the client has this server. */
    note_unknown(client);
    change_unnamed(client, NULL);
    client->exchange->statements.unnamed_is_oversized = true;
    return forward_from(client, message, 0, FOR_UNNAMED, NULL);
}

/* A session has its server to itself, so only statements with commands need remembering. */
struct session_parse {
    const struct statement *statement; /* NULL if it has none */
    char name[SQL_NAME_SIZE];
};

static enum progress parse_in_session(struct client *client, const struct message *message, const char *name,
                                      struct bytes definition, struct bytes text)
{
    const struct statement *statement = NULL;
    if (message_complete(message) && commands_may_matter(client) &&
        prepared_fits(client->prepared, definition.size)) {
        struct sql_shape shape = request_shape(client, text);
        if (judge(client, text, &shape).expected & SQL_HAS_COMMANDS)
            statement = statement_new(definition, text.size, shape);
    }
    if (statement == NULL && prepared_find(client->prepared, name) == NULL)
        return forward_unchanged(client, message);
    struct session_parse *parse = xcalloc(1, sizeof *parse);
    parse->statement = statement;
    memcpy(parse->name, name, strnlen(name, sizeof parse->name - 1));
    client->exchange->barrier = true;
    return forward_from(client, message, 0, FOR_SESSION_PARSE, parse);
}

void session_parse_ended(struct server *server, const struct owed *entry, enum outcome outcome)
{
    struct session_parse *parse = entry->subject;
    struct prepared_table **table = &server->client->prepared;
    struct prepared *old = prepared_find(*table, parse->name);
    if (outcome == CONFIRMED && old != NULL)
        prepared_remove(table, old);
    if (outcome == CONFIRMED && parse->statement != NULL)
        prepared_add(table, parse->name, statement_ref(parse->statement));
    statement_unref(parse->statement);
    free(parse);
}

enum progress prepared_forward_parse(struct client *client, const struct message *message)
{
    struct reader reader = reader_over(message_body(message));
    const char *name = reader_cstring(&reader);
    struct bytes definition = reader.left;
    if (reader.failed && !message_complete(message))
        return forward_refusal(client, &too_many_statements);
    struct bytes text = reader_text(&reader);
    if (reader.failed && message_complete(message))
        return forward_unchanged(client, message);
    if (client->mode == POOL_SESSION)
        return parse_in_session(client, message, name, definition, text);
    if (!message_complete(message))
        return parse_oversized(client, message, name);

    struct sql_shape shape = request_shape(client, text);
    if (!commands_allow(client, text, &shape))
        return MOVED_ON;
    if (name[0] == '\0') {
        client->exchange->statements.unnamed_is_oversized = false;
        return parse_unnamed(client, message, statement_new(definition, text.size, shape));
    }
    if (prepared_find(client->prepared, name) != NULL)
        return client->server->replies.count > 0 ? forward_after_replies(client)
                                                 : parse_duplicate(client, message, name);
    if (!prepared_fits(client->prepared, definition.size))
        return forward_refusal(client, &too_many_statements);
    return parse_named(client, message, name, statement_new(definition, text.size, shape));
}

/* Bind and Describe */

/* Where a client's statement is on its server. */
struct target {
    const struct statement *statement; /* NULL if the client has none by that name */
    struct prepared *prepared;
    const char *name; /* NULL if it is the client's own */
    char pending_name[SHARED_NAME_SIZE];
    bool is_stand_in;
};

/* These return false if the message has to wait for replies. */

/* An aborted transaction answers without looking at the statement's text. */
static bool needs_stand_in(struct client *client, const struct statement *statement)
{
    if (!client->exchange->aborted || statement->row_shape == 0)
        return false;
    if (client_unsent(client).data[0] == 'D')
        return !statement_has_rows(statement);
    return !(judge(client, statement_text(statement), &statement->shape).expected & SQL_CONTROLS_TRANSACTION);
}

/* Gets a statement onto a server that lacks it. */
static bool bring(struct client *client, struct target *target)
{
    struct server *server = client->server;
    const struct statement *statement = target->statement;
    /* Whether the transaction has failed must be known. */
    if (server->replies.count > server->prelude_left)
        return false;
    if (needs_stand_in(client, statement)) {
        target->is_stand_in = true;
        target->name = target->prepared ? target->pending_name : NULL;
        replay_stand_in(server, statement, target->prepared ? target->pending_name : NULL);
        return true;
    }
    /* The rows of an EXECUTE are those of the statement that it names, which has to be there first. */
    if (!commands_allow(client, statement_text(statement), &statement->shape))
        return false;
    if (target->prepared != NULL)
        replay_as_copy(client, target->prepared);
    else
        replay_as_unnamed(client, statement);
    return false;
}

static bool locate_unnamed(struct client *client, struct target *target)
{
    struct exchange *exchange = client->exchange;
    struct server *server = client->server;
    if (exchange->statements.unnamed_is_oversized)
        return true;
    if (exchange->statements.unnamed == NULL && exchange->statements.unnamed_changes > 0)
        return false;
    target->statement = exchange->statements.unnamed ? exchange->statements.unnamed : client->unnamed;
    if (target->statement == NULL) {
        /* The server's may be anyone's. */
        server_send_close(server, "", FOR_HELP, NULL);
        statement_replace(&server->backend.unnamed, NULL);
    } else if (target->statement != server->backend.unnamed) {
        return bring(client, target);
    }
    return true;
}

static bool locate_named(struct client *client, const char *name, struct target *target)
{
    struct prepared *prepared = target->prepared = prepared_find(client->prepared, name);
    if (prepared == NULL)
        return true;
    target->statement = prepared->statement;
    if (prepared->unsettled == 1 && prepared->number != 0 &&
        prepared->batch == client->exchange->batch.number) {
        shared_name(target->pending_name, prepared->number);
        target->name = target->pending_name;
        return true;
    }
    if (prepared->unsettled > 0)
        return false;

    const struct alias *alias = alias_find(&client->server->backend.copies, name);
    if (alias != NULL && alias->statement == prepared->statement)
        return true;
    const struct copy *copy = prepared_copy(client->server, client, prepared);
    if (copy == NULL)
        return bring(client, target);
    target->name = copy->name;
    return true;
}

static bool locate(struct client *client, const char *name, struct target *target)
{
    *target = (struct target){0};
    if (client->mode == POOL_SESSION) {
        const struct prepared *prepared = prepared_find(client->prepared, name);
        target->statement = prepared ? prepared->statement : NULL;
        return true;
    }
    return name[0] == '\0' ? locate_unnamed(client, target) : locate_named(client, name, target);
}

/* Sends the message with the target's name in place of `name`, which lies within it. */
static enum progress forward_to(struct client *client, const struct message *message, struct bytes name,
                                const struct target *target)
{
    if (target->name == NULL)
        return forward_unchanged(client, message);
    size_t name_offset = (size_t)(name.data - message->bytes.data), length = strlen(target->name);
    struct buffer *out = server_output(client->server);
    put_byte(out, message->type);
    put_u32(out, (uint32_t)(message->size - 1 - name.size + length));
    buffer_append(out, message->bytes.data + HEADER_SIZE, name_offset - HEADER_SIZE);
    buffer_append(out, target->name, length);
    return forward_from(client, message, name_offset + name.size, FOR_RENAMED, target->prepared);
}

enum progress prepared_forward_bind(struct client *client, const struct message *message)
{
    struct reader reader = reader_over(message_body(message));
    const char *portal = reader_cstring(&reader);
    struct bytes name = reader_text(&reader);
    if (reader.failed && !message_complete(message)) {
        client_fail_with(client, SQLSTATE_PROTOCOL_VIOLATION, "broken Bind packet");
        return BLOCKED;
    }
    if (reader.failed)
        return forward_unchanged(client, message);

    struct target target;
    if (!locate(client, name.data, &target))
        return forward_after_replies(client);
    commands_unbind(client->exchange, portal);
    const struct statement *statement = target.statement;
    if (statement == NULL) {
        /* If it exists at all, a function or connect_query prepared it. */
        note_unknown(client);
    } else if (!target.is_stand_in &&
               note_statement(client, statement_text(statement), &statement->shape, reader.left)) {
        if (!commands_allow(client, statement_text(statement), &statement->shape) ||
            !commands_bind(client, portal, statement_text(statement)))
            return MOVED_ON;
    }
    client->lane->stats.of[STAT_BINDS] += target.prepared != NULL;
    return forward_to(client, message, name, &target);
}

enum progress prepared_forward_describe(struct client *client, const struct message *message)
{
    struct reader reader = reader_over(message_body(message));
    char kind = reader_byte(&reader);
    struct bytes name = reader_text(&reader);
    if (reader.failed || kind != 'S')
        return forward_unchanged(client, message);
    struct target target;
    if (!locate(client, name.data, &target))
        return forward_after_replies(client);
    return forward_to(client, message, name, &target);
}

bool renamed_reply(struct server *server, const struct owed *entry, const struct message *message)
{
    const struct prepared *prepared = entry->subject;
    const char *text = message->type == 'E' ? error_field(message_body(message), 'M') : NULL;
    const char *start = text ? strstr(text, shared_name_prefix()) : NULL;
    if (start == NULL)
        return false;
    const char *end = start + strlen(shared_name_prefix());
    end += strspn(end, "0123456789");
    char *renamed = xasprintf("%.*s%s%s", (int)(start - text), text, prepared->name, end);
    put_error_with_field(client_output(server->client), message_body(message), 'M', renamed);
    free(renamed);
    return true;
}

/* Close */

/* The copy stays for others. The name is closed as it is, in case it has an alias. */
enum progress prepared_forward_close(struct client *client, const struct message *message)
{
    struct reader reader = reader_over(message_body(message));
    char kind = reader_byte(&reader);
    const char *name = reader_cstring(&reader);
    client->exchange->effects |= SQL_RELEASES;
    if (!reader_finished(&reader) || kind != 'S' || client->mode == POOL_SESSION)
        return forward_unchanged(client, message);
    if (name[0] == '\0')
        return prepared_forward_unnamed_end(client, message);
    if (is_shared_name(name))
        prepared_distrust_copies(client->server);

    struct prepared *prepared = prepared_find(client->prepared, name);
    if (prepared == NULL)
        return forward_unchanged(client, message);
    if (prepared->unsettled > 0)
        return forward_after_replies(client);
    prepared->unsettled++;
    return forward_from(client, message, 0, FOR_CLOSE, prepared);
}

void close_ended(struct server *server, const struct owed *entry, enum outcome outcome)
{
    struct prepared *prepared = entry->subject;
    prepared->unsettled--;
    if (outcome == CONFIRMED) {
        alias_remove(&server->backend.copies, prepared->name);
        prepared_remove(&server->client->prepared, prepared);
    }
}
