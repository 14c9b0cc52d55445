#include "commands.h"

#include <stdlib.h>

#include "commands_internal.h"
#include "prepared.h"
#include "query/effects.h"
#include "query/judge.h"
#include "routing/rejections.h"
#include "wire/writer.h"

enum {
    MAX_BOUND_PORTALS = 1000,
    MAX_RESTORED_SIZE = 1024 * 1024, /* of the startup values, times the resets in one text */
    /* Having read this much for one text, the pooler no longer looks at what an EXECUTE runs. */
    MAX_EXECUTED_TEXT = MAX_CLIENT_STATEMENTS_SIZE,
};

static const struct error too_many_resets = {
    .code = SQLSTATE_LIMIT_EXCEEDED,
    .message = "too many RESET commands in one query",
    .detail = "The session's startup values have to be set again behind each.",
    .hint = "Send them as separate queries.",
};

static const struct error too_many_portals = {
    .code = SQLSTATE_LIMIT_EXCEEDED,
    .message = "too many portals of PREPARE, EXECUTE, DEALLOCATE or RESET are waiting to be run",
};

static struct commands *commands_new(const struct client *client, struct bytes text)
{
    struct commands *commands = xcalloc(1, sizeof *commands);
    commands->text = xmemdup(text.data, text.size);
    commands->text_size = text.size;
    judge_thoroughly(client, text, &commands->verdict);
    return commands;
}

static void commands_free(struct commands *commands)
{
    sql_verdict_free(&commands->verdict);
    free(commands->insertions);
    free(commands->portal);
    free(commands->text);
    free(commands);
}

/* Nothing else may be in flight, before it or behind it. */
static bool runs_in_step(const struct client *client, const struct sql_verdict *verdict)
{
    each_command(command, verdict) {
        if (!resets(command) ? client->mode != POOL_SESSION : stands_alone(command))
            return true;
    }
    return false;
}

bool commands_may_matter(const struct client *client)
{
    return client->mode != POOL_SESSION || client->startup != NULL ||
           client->server->backend.baseline != NULL;
}

/* Names */

/* An aborted transaction parses nothing, though the Query may begin by leaving it. So its first statement is
 * run ahead, unseen. Whatever can end an aborted transaction can be repeated once that is aborted again. */
static void leave_aborted_transaction(struct client *client, struct bytes query)
{
    struct bytes first = {0};
    sql_next_statement(&query, client->dialect, &first);
    char *text = xmemdup(first.data, first.size);
    struct server_script script = server_script(client->server, FOR_REPLAY_SETTING, NAMING_SCRATCH);
    script.script.run(&script.script, text, false);
    free(text);
    client->exchange->aborted = true;
}

/* `query` is empty unless the commands are those of a Query that stands outside any batch. */
static bool send_missing_aliases(struct client *client, const struct sql_verdict *verdict, struct bytes query)
{
    bool may_leave = query.size > 0 && client->server->replies.status == 'E' &&
                     (verdict->effects & SQL_CONTROLS_TRANSACTION);
    each_command(command, verdict) {
        const struct prepared *prepared =
            resets(command) || !command->name ? NULL : prepared_find(client->prepared, command->name);
        if (prepared == NULL)
            continue;
        const struct alias *alias = alias_find(&client->server->backend.copies, command->name);
        bool runs = command->kind == SQL_EXECUTE;
        if (alias == NULL || (runs && alias->statement != prepared->statement)) {
            if (runs && may_leave)
                leave_aborted_transaction(client, query);
            else
                replay_as_alias(client, command->name, runs ? prepared : NULL);
            return true;
        }
    }
    return false;
}

static bool has_room_for_prepares(const struct client *client, const struct sql_verdict *verdict)
{
    size_t size = 0;
    each_command(command, verdict)
        size += command->kind == SQL_PREPARE ? command->end - command->start : 0;
    return size == 0 || prepared_fits(client->prepared, size);
}

static bool has_room_for_restores(const struct client *client, const struct sql_verdict *verdict)
{
    size_t count = 0;
    each_command(command, verdict)
        count += resets(command);
    return count <= 1 || count * reset_defaults_size(client) <= MAX_RESTORED_SIZE;
}

/* The rule may be younger than the statement. */
static const struct config_rule *rule_against_executed(const struct client *client,
                                                       const struct sql_verdict *verdict)
{
    each_command(command, verdict) {
        const struct prepared *prepared = command->kind == SQL_EXECUTE && command->name
                                              ? prepared_find(client->prepared, command->name)
                                              : NULL;
        const struct config_rule *rule =
            prepared ? rule_against(client, statement_text(prepared->statement)) : NULL;
        if (rule != NULL)
            return rule;
    }
    return NULL;
}

/* `query` is empty for the extended protocol. */
static bool names_are_ready(struct client *client, const struct sql_verdict *verdict, struct bytes query)
{
    struct server *server = client->server;
    if (!has_room_for_restores(client, verdict)) {
        forward_refusal(client, &too_many_resets);
        return false;
    }
    /* An aborted transaction refuses them before it looks at any name. */
    bool refused = client->exchange->aborted && server->replies.count == 0 &&
                   !(verdict->effects & SQL_CONTROLS_TRANSACTION);
    if (client->mode == POOL_SESSION || refused || !runs_in_step(client, verdict))
        return true;
    if (client->exchange->batch.state != BATCH_EMPTY)
        query = bytes_of("");
    const struct config_rule *rule = rule_against_executed(client, verdict);
    if (server->replies.count > server->prelude_left) {
        forward_after_replies(client);
    } else if (rule != NULL) {
        forward_refusal(client, rule_rejection(client, rule));
    } else if (!has_room_for_prepares(client, verdict)) {
        forward_refusal(client, &too_many_statements);
    } else if (send_missing_aliases(client, verdict, query)) {
        /* Or the Query would run in the transaction, and with the snapshot, of our Parse. */
        if (query.size > 0)
            server_send_sync(server, FOR_NOBODY);
        forward_after_replies(client);
    } else {
        if (query.size > 0 && client->exchange->aborted && server->replies.status != 'E')
            server_send_abort(server);
        return true;
    }
    return false;
}

bool commands_allow(struct client *client, struct bytes text, const struct sql_shape *shape)
{
    uint32_t expected = judge(client, text, shape).expected;
    client->exchange->statements.borrows_rows |= (expected & SQL_BORROWS_ROWS) != 0;
    if (!(expected & SQL_HAS_COMMANDS))
        return true;
    struct sql_verdict verdict;
    judge_thoroughly(client, text, &verdict);
    bool executes = verdict.command_count > 0 && verdict.commands[0].kind == SQL_EXECUTE;
    client->exchange->statements.borrows_rows |= executes;
    bool ready = !executes || names_are_ready(client, &verdict, bytes_of(""));
    sql_verdict_free(&verdict);
    return ready;
}

char *commands_lone_deallocate(const struct client *client, struct bytes text)
{
    struct sql_verdict verdict;
    judge_thoroughly(client, text, &verdict);
    const struct sql_command *command = verdict.commands;
    char *name = verdict.command_count == 1 && command->kind == SQL_DEALLOCATE && command->ordinal == 0 &&
                         command->last
                     ? xstrdup(command->name)
                     : NULL;
    sql_verdict_free(&verdict);
    return name;
}

/* Effects */

static struct bytes body_of(const struct client *client, const struct commands *commands,
                            const struct sql_command *prepare)
{
    return sql_prepared_body((struct bytes){commands->text + prepare->start, prepare->end - prepare->start},
                             client->dialect);
}

/* The arguments stand where a Bind's values would, but are not laid out like them. */
static void note_executed(struct client *client, struct bytes text, struct bytes arguments)
{
    struct sql_shape shape = sql_scan(text, client->dialect);
    bool has_commands = note_statement(client, text, &shape, bytes_of(""));
    if (client->exchange->effects & SQL_SETS_ANY)
        readback_guess_from(&client->exchange->readback, arguments, true);
    if (has_commands)
        note_unknown(client);
}

static void note_execute(struct client *client, const struct commands *commands,
                         const struct sql_command *execute)
{
    client->exchange->unanswered_text += (size_t)(execute - commands->verdict.commands);
    if (client->exchange->unanswered_text > MAX_EXECUTED_TEXT) {
        note_unknown(client);
        return;
    }
    const char *name = execute->name ? execute->name : "";
    struct bytes arguments = {commands->text + execute->start, execute->end - execute->start};
    for (const struct sql_command *earlier = execute; earlier-- != commands->verdict.commands;) {
        if (earlier->kind == SQL_PREPARE && earlier->name != NULL && strcmp(earlier->name, name) == 0) {
            note_executed(client, body_of(client, commands, earlier), arguments);
            break;
        }
    }
    const struct prepared *prepared = prepared_find(client->prepared, name);
    if (prepared != NULL)
        note_executed(client, statement_text(prepared->statement), arguments);
    else
        note_unknown(client);
}

static void note_commands(struct client *client, const struct commands *commands)
{
    if (runs_in_step(client, &commands->verdict))
        client->exchange->barrier = true;
    if (client->mode == POOL_SESSION)
        return;
    each_command(command, &commands->verdict) {
        if (resets(command))
            reset_note(client, command);
        else if (command->kind == SQL_EXECUTE)
            note_execute(client, commands, command);
        else if (command->name != NULL && is_shared_name(command->name))
            prepared_distrust_copies(client->server);
    }
}

/* Sending */

enum progress commands_forward_query(struct client *client, const struct message *message, struct bytes text)
{
    struct commands *commands = commands_new(client, text);
    if (!names_are_ready(client, &commands->verdict, text)) {
        commands_free(commands);
        return MOVED_ON;
    }
    note_commands(client, commands);
    client->exchange->statements.unnamed_changes++;
    statement_replace(&client->server->backend.unnamed, NULL);
    reset_put_query(client, commands, server_output(client->server));
    return forward_from(client, message, message->size, FOR_COMMANDS, commands);
}

static struct commands **find_portal(struct exchange *exchange, const char *portal)
{
    struct commands **link = &exchange->statements.bound_commands;
    while (*link != NULL && strncmp((*link)->portal, portal, SQL_NAME_SIZE - 1) != 0)
        link = &(*link)->next;
    return link;
}

static bool has_room_for_portal(const struct exchange *exchange)
{
    size_t count = 0, size = 0;
    for (const struct commands *each = exchange->statements.bound_commands; each != NULL; each = each->next) {
        count++;
        size += each->text_size;
    }
    return count < MAX_BOUND_PORTALS && size < MAX_STATEMENT_SIZE;
}

bool commands_bind(struct client *client, const char *portal, struct bytes text)
{
    if (!has_room_for_portal(client->exchange)) {
        forward_refusal(client, &too_many_portals);
        return false;
    }
    struct commands *commands = commands_new(client, text);
    commands->portal = xmemdup(portal, strnlen(portal, SQL_NAME_SIZE - 1));
    commands->next = client->exchange->statements.bound_commands;
    client->exchange->statements.bound_commands = commands;
    return true;
}

void commands_unbind(struct exchange *exchange, const char *portal)
{
    struct commands **link = find_portal(exchange, portal), *commands = *link;
    if (commands != NULL) {
        *link = commands->next;
        commands_free(commands);
    }
}

void commands_unbind_all(struct exchange *exchange)
{
    while (exchange->statements.bound_commands != NULL)
        commands_unbind(exchange, exchange->statements.bound_commands->portal);
}

enum progress commands_forward_execute(struct client *client, const struct message *message)
{
    struct reader reader = reader_over(message_body(message));
    struct commands **link = find_portal(client->exchange, reader_cstring(&reader)), *commands = *link;
    if (commands == NULL)
        return forward_from(client, message, 0, FOR_CLIENT, NULL);
    if (!names_are_ready(client, &commands->verdict, bytes_of("")))
        return MOVED_ON;
    *link = commands->next;
    note_commands(client, commands);
    forward_from(client, message, 0, FOR_COMMANDS, commands);
    /* If the Execute fails, the server skips these too. */
    each_command(command, &commands->verdict) {
        if (resets(command))
            reset_restore_behind(client, command);
    }
    return MOVED_ON;
}

/* Replies */

static void add_prepared(struct server *server, const struct commands *commands,
                         const struct sql_command *command)
{
    struct client *client = server->client;
    struct bytes body = body_of(client, commands, command);
    struct buffer definition = {0};
    buffer_append_bytes(&definition, body);
    put_byte(&definition, '\0');
    put_u16(&definition, 0);
    const struct statement *statement =
        statement_new(buffer_bytes(&definition), body.size, sql_scan(body, client->dialect));
    buffer_free(&definition);
    alias_set(&server->backend.copies, command->name, statement);
    prepared_note_meaning(client, prepared_add(&client->prepared, command->name, statement));
    client->exchange->statements.has_undescribed = true;
}

static void apply(struct server *server, struct commands *commands, const struct sql_command *command)
{
    struct client *client = server->client;
    commands->follow_up |= stands_alone(command);
    if (client->mode == POOL_SESSION || (command->kind != SQL_PREPARE && command->kind != SQL_DEALLOCATE))
        return;
    struct prepared *prepared = prepared_find(client->prepared, command->name);
    if (prepared != NULL)
        prepared_remove(&client->prepared, prepared);
    else if (command->kind == SQL_DEALLOCATE)
        prepared_distrust_copies(server); /* it was a function's, or connect_query's */
    alias_remove(&server->backend.copies, command->name);
    if (command->kind == SQL_PREPARE)
        add_prepared(server, commands, command);
}

static void count_completion(struct server *server, struct commands *commands)
{
    const struct sql_verdict *verdict = &commands->verdict;
    for (; commands->next_command < verdict->command_count &&
           verdict->commands[commands->next_command].ordinal == commands->completed;
         commands->next_command++) {
        apply(server, commands, &verdict->commands[commands->next_command]);
        commands->hidden +=
            commands->insertions ? commands->insertions[commands->next_command].statements : 0;
    }
    commands->completed++;
}

bool commands_hide_rows(const struct server *server)
{
    const struct owed *first = replies_at(&server->replies, 0);
    return first->purpose == FOR_COMMANDS && ((const struct commands *)first->subject)->hidden > 0;
}

bool commands_reply(struct server *server, const struct owed *entry, const struct message *message)
{
    struct commands *commands = entry->subject;
    if (message->type == 'E') {
        commands->hidden = 0;
        return reset_correct_position(server, commands, message_body(message));
    }
    if (message->type == 'Z' && commands->follow_up) {
        reset_restore_behind(server->client, &commands->verdict.commands[0]);
        server_send_sync(server, FOR_CLIENT);
        return true;
    }
    bool hidden = commands->hidden > 0;
    if (message->type == 'C' && hidden)
        commands->hidden--;
    else if (message->type == 'C')
        count_completion(server, commands);
    return hidden;
}

void commands_ended(struct server *server, const struct owed *entry, enum outcome outcome)
{
    if (entry->request == 'Q')
        unnamed_ended(server, &(struct owed){0}, outcome);
    commands_free(entry->subject);
}
