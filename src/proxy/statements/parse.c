/* Statements on their way onto a server: a Parse, and the Describe that tells what the server made of it. */
#include <stdlib.h>

#include "prepared.h"
#include "util/random.h"
#include "wire/writer.h"

struct parse {
    enum parse_kind {
        PARSE_NAMED, /* the client's own */
        PARSE_UNNAMED,
        REPLAY_COPY,
        REPLAY_UNNAMED,
        REPLAY_ALIAS,
        LEARN_ALIAS,
    } kind;
    const struct statement *statement;
    struct prepared *prepared;
    uint32_t number; /* of the copy that it makes, if any */
    uint64_t context;
    char name[SQL_NAME_SIZE];
    enum outcome outcome; /* of the Parse */
    struct buffer types;
    uint64_t row_shape;
};

/* Drivers look at the routine to decide whether to prepare again. */
static const struct error changed_result = {
    .code = SQLSTATE_FEATURE_NOT_SUPPORTED,
    .message = "cached plan must not change result type",
    .routine = "RevalidateCachedQuery",
};

static bool changes_parsing(const struct client *client)
{
    return client->exchange->expected & SQL_SETS_PARSING;
}

/* The client's settings, search_path for one, may not be what they were when the transaction began. */
static bool has_unread_settings(const struct client *client)
{
    uint32_t sets = SQL_SETS_NAMED | SQL_SETS_ANY | SQL_SETS_LOCAL;
    return (client->exchange->expected & sets) || client->exchange->statements.has_reset;
}

void prepared_note_meaning(const struct client *client, struct prepared *prepared)
{
    prepared->meaning_known = !changes_parsing(client) && !has_unread_settings(client);
    prepared_keep_settings(client->prepared, prepared, client->settings);
}

/* Copies are shared by clients that agree in the settings at their Parse, and in those that they have now,
 * under which the server may at any time analyse the statement again. */
static uint64_t shared_context(const struct client *client, const struct prepared *prepared)
{
    uint64_t now = settings_parse_context(client->settings);
    uint64_t then = prepared->meaning_known ? settings_parse_context(prepared->parsed_under) : now;
    return then == now ? now : hash_more(now, &then, sizeof then);
}

/* Until it is read back, nobody knows what a transaction's own SET has done to the meaning of text, so
 * what is parsed after it serves that transaction alone. */
static uint64_t parse_context(struct client *client, const struct prepared *prepared)
{
    struct exchange *exchange = client->exchange;
    if (!changes_parsing(client) && !exchange->statements.borrows_rows)
        return shared_context(client, prepared);
    if (exchange->statements.private_context == 0)
        random_bytes(&exchange->statements.private_context, sizeof exchange->statements.private_context);
    return exchange->statements.private_context;
}

const struct copy *prepared_copy(struct server *server, const struct client *client,
                                 const struct prepared *prepared)
{
    struct copies *copies = &server->backend.copies;
    uint64_t private_context = client->exchange->statements.private_context;
    const struct copy *copy =
        private_context ? copies_find(copies, prepared->statement, private_context) : NULL;
    return copy ? copy : copies_find(copies, prepared->statement, shared_context(client, prepared));
}

static struct parse *parse_new(enum parse_kind kind, const struct statement *statement)
{
    struct parse *parse = xmalloc(sizeof *parse);
    *parse = (struct parse){.kind = kind, .statement = statement_ref(statement)};
    return parse;
}

static void name_as_copy(struct client *client, struct parse *parse, const struct prepared *prepared)
{
    parse->number = prepared_make_room(client->server);
    parse->context = parse_context(client, prepared);
    shared_name(parse->name, parse->number);
    client->server->backend.parses_in_flight++;
    client->lane->stats.of[STAT_SERVER_PARSES]++;
}

void parse_describe(struct server *server, struct parse *parse)
{
    put_target_message(server_output(server), 'D', 'S', parse->name);
    server_sent(server, 'D', parse->kind == LEARN_ALIAS ? FOR_LEARNING : FOR_DESCRIPTION, parse);
}

struct parse *parse_begin(struct client *client, struct prepared *prepared, const struct statement *statement)
{
    struct parse *parse = parse_new(prepared ? PARSE_NAMED : PARSE_UNNAMED, statement);
    parse->prepared = prepared;
    if (prepared != NULL) {
        prepared_note_meaning(client, prepared);
        name_as_copy(client, parse, prepared);
        prepared->number = parse->number;
        prepared->batch = client->exchange->batch.number;
        prepared->unsettled++;
    }
    put_parse(server_output(client->server), parse->name, statement_definition(statement));
    return parse;
}

static void replay(struct server *server, struct parse *parse)
{
    if (parse->statement != NULL)
        put_parse(server_output(server), parse->name, statement_definition(parse->statement));
    else
        put_parse_text(server_output(server), parse->name, "");
    server_sent(server, 'P', FOR_REPLAY, parse);
    parse_describe(server, parse);
}

/* Returns whether that took any statement. */
static bool switch_parsing(struct server *server, const struct settings *from, const struct settings *to)
{
    uint32_t owed = server->replies.count;
    struct server_script script = server_script(server, FOR_REPLAY_SETTING, NAMING_SCRATCH);
    script_switch_parsing(&script.script, from, to);
    return server->replies.count > owed;
}

/* Such as VACUUM, which no setting affects and nothing may precede in its transaction. */
static bool is_bare_command(const struct statement *statement)
{
    return !statement_has_rows(statement) && strpbrk(statement->definition, "'$=") == NULL;
}

static bool is_between_transactions(const struct client *client)
{
    const struct exchange *exchange = client->exchange;
    const struct server *server = client->server;
    return exchange->batch.state != BATCH_BOUND && exchange->begin == BEGIN_NONE &&
           server->replies.status == 'I' &&
           (server->replies.count == server->prelude_left || !(exchange->expected & SQL_BEGINS));
}

/* Literals are read under the settings of the client's own Parse, as they stay frozen on a server. */
static void replay_with_meaning(struct client *client, struct parse *parse, const struct prepared *prepared)
{
    struct server *server = client->server;
    if (prepared == NULL || !prepared->meaning_known || prepared->parsed_under == client->settings ||
        changes_parsing(client) || has_unread_settings(client) || is_bare_command(prepared->statement)) {
        replay(server, parse);
        return;
    }
    const struct settings *then = settings_merge(server->backend.baseline, prepared->parsed_under);
    bool must_commit = server_chains_executes(server) && is_between_transactions(client);
    bool has_switched = switch_parsing(server, server->backend.held, then);
    replay(server, parse);
    switch_parsing(server, then, server->backend.held);
    if (must_commit && has_switched) {
        struct server_script script = server_script(server, FOR_REPLAY_SETTING, NAMING_SCRATCH);
        server_script_run(&script, "COMMIT");
    }
    settings_unref(then);
}

void replay_as_copy(struct client *client, const struct prepared *prepared)
{
    struct parse *parse = parse_new(REPLAY_COPY, prepared->statement);
    name_as_copy(client, parse, prepared);
    replay_with_meaning(client, parse, prepared);
}

void replay_stand_in(struct server *server, const struct statement *statement, char name[SHARED_NAME_SIZE])
{
    if (name != NULL) {
        uint32_t number = prepared_make_room(server);
        shared_name(name, number);
        copies_doom_number(&server->backend.copies, number);
    } else {
        statement_replace(&server->backend.unnamed, NULL);
    }
    put_parse(server_output(server), name ? name : "",
              bytes_after(statement_definition(statement), statement->text_size));
    server_sent(server, 'P', FOR_HELP, NULL);
}

void replay_as_unnamed(struct client *client, const struct statement *statement)
{
    statement_replace(&client->server->backend.unnamed, NULL);
    replay(client->server, parse_new(REPLAY_UNNAMED, statement));
}

static struct parse *parse_for_alias(enum parse_kind kind, const char *name,
                                     const struct statement *statement)
{
    struct parse *parse = parse_new(kind, statement);
    memcpy(parse->name, name, strnlen(name, sizeof parse->name - 1));
    return parse;
}

void replay_as_alias(struct client *client, const char *name, const struct prepared *prepared)
{
    struct server *server = client->server;
    if (is_shared_name(name))
        prepared_distrust_copies(server);
    alias_remove(&server->backend.copies, name);
    server_send_close(server, name, FOR_HELP, NULL);
    replay_with_meaning(client, parse_for_alias(REPLAY_ALIAS, name, prepared ? prepared->statement : NULL),
                        prepared);
}

void learn_undescribed(struct server *server)
{
    for (const struct alias *alias = server->backend.copies.aliases; alias != NULL; alias = alias->hh.next) {
        if (alias->statement != NULL && alias->statement->row_shape == 0) {
            parse_describe(server, parse_for_alias(LEARN_ALIAS, alias->name, alias->statement));
            server_send_sync(server, FOR_NOBODY);
        }
    }
}

/* In an aborted transaction, the client's own message would have been refused by another routine. */
bool replay_reply(struct server *server, const struct owed *entry, const struct message *message)
{
    (void)entry;
    if (message->type != 'E')
        return false;
    struct client *client = server->client;
    struct error error = error_parse(message_body(message));
    char waiting = client_unsent(client).data[0];
    const char *routine = waiting == 'B'   ? "exec_bind_message"
                          : waiting == 'D' ? "exec_describe_statement_message"
                          : waiting == 'Q' ? "exec_simple_query"
                                           : NULL;
    client->exchange->help_failed = true;
    if (routine == NULL || !error_is(&error, SQLSTATE_IN_FAILED_TRANSACTION))
        return false;
    put_error_with_field(client_output(client), message_body(message), 'R', routine);
    return true;
}

void parse_ended(struct server *server, const struct owed *entry, enum outcome outcome)
{
    struct parse *parse = entry->subject;
    parse->outcome = outcome;
    if (parse->kind == PARSE_UNNAMED) {
        struct owed unnamed = {.request = 'P', .subject = (void *)statement_ref(parse->statement)};
        unnamed_ended(server, &unnamed, outcome);
    }
}

bool description_reply(struct server *server, const struct owed *entry, const struct message *message)
{
    (void)server;
    struct parse *parse = entry->subject;
    if (message->type == 't')
        buffer_append_bytes(&parse->types, message_body(message));
    else if (message->type != 'E')
        parse->row_shape = statement_row_shape(message_body(message));
    return false;
}

/* Wherever the client or its server had the statement as it was sent, they now have it as described. */
static void adopt_description(struct server *server, const struct parse *parse)
{
    struct client *client = server->client;
    const struct statement *described =
        statement_described(parse->statement, buffer_bytes(&parse->types), parse->row_shape);
    struct prepared *prepared =
        parse->kind == LEARN_ALIAS ? prepared_find(client->prepared, parse->name) : parse->prepared;
    const struct statement **holders[] = {&client->unnamed, &server->backend.unnamed,
                                          &client->exchange->statements.unnamed,
                                          prepared ? &prepared->statement : NULL};
    for (size_t i = 0; i < COUNT_OF(holders); i++) {
        if (holders[i] != NULL && *holders[i] == parse->statement)
            statement_replace(holders[i], statement_ref(described));
    }
    if (parse->kind == PARSE_NAMED)
        copies_add(&server->backend.copies, described, parse->context, parse->number);
    else if (parse->kind == LEARN_ALIAS)
        alias_set(&server->backend.copies, parse->name, described);
    statement_unref(described);
}

static void end_own_parse(struct server *server, const struct parse *parse, bool described)
{
    if (described)
        adopt_description(server, parse);
    else if (parse->number != 0 && parse->outcome == CONFIRMED)
        copies_doom_number(&server->backend.copies, parse->number);
    if (parse->prepared == NULL)
        return;
    parse->prepared->number = 0;
    parse->prepared->unsettled--;
    if (parse->outcome != CONFIRMED)
        prepared_remove(&server->client->prepared, parse->prepared);
}

static void end_replay(struct server *server, const struct parse *parse, enum outcome outcome)
{
    struct backend *backend = &server->backend;
    const struct statement *statement = parse->statement;
    bool stale = outcome == CONFIRMED && statement != NULL && statement->row_shape != 0 &&
                 statement->row_shape != parse->row_shape &&
                 !server->client->exchange->statements.borrows_rows;
    bool usable = outcome == CONFIRMED && !stale;
    if (parse->kind == REPLAY_ALIAS && parse->outcome == CONFIRMED)
        alias_set(&backend->copies, parse->name, usable ? statement : NULL);
    else if (parse->kind == REPLAY_UNNAMED && usable)
        statement_replace(&backend->unnamed, statement_ref(statement));
    else if (parse->kind == REPLAY_COPY && usable)
        copies_add(&backend->copies, statement, parse->context, parse->number);
    else if (parse->kind == REPLAY_COPY && parse->outcome == CONFIRMED)
        copies_doom_number(&backend->copies, parse->number);

    if (stale)
        server->client->exchange->refusal = &changed_result;
    if (outcome == FAILED)
        server->client->exchange->help_failed = true;
}

void description_ended(struct server *server, const struct owed *entry, enum outcome outcome)
{
    struct parse *parse = entry->subject;
    server->backend.parses_in_flight -= parse->number != 0;
    if (parse->kind == PARSE_NAMED || parse->kind == PARSE_UNNAMED || parse->kind == LEARN_ALIAS)
        end_own_parse(server, parse, outcome == CONFIRMED);
    else
        end_replay(server, parse, outcome);
    statement_unref(parse->statement);
    buffer_free(&parse->types);
    free(parse);
}
