#include "answers.h"

#include <stdlib.h>

#include "routing/rejections.h"
#include "routing/route.h"
#include "sql/ending.h"
#include "statements/commands.h"
#include "usage.h"
#include "wire/writer.h"

bool answer_close(struct client *client, const struct message *message)
{
    struct reader reader = reader_over(message_body(message));
    char kind = reader_byte(&reader);
    const char *name = reader_cstring(&reader);
    bool server_may_know =
        client->server != NULL && (client->mode == POOL_SESSION || client->server->pins != 0);
    if (!reader_finished(&reader) || server_may_know || (kind != 'S' && kind != 'P'))
        return false;
    struct prepared *prepared = prepared_find(client->prepared, name);
    if (kind == 'S' && name[0] == '\0')
        statement_replace(&client->unnamed, NULL);
    else if (kind == 'S' && prepared != NULL)
        prepared_remove(&client->prepared, prepared);
    put_empty_message(client_output(client), '3');
    return true;
}

/* The statement of a request that starts with a Parse of one that has no parameters and no rows. */
static const struct statement *parse_plain(const struct client *client, const struct message *message,
                                           const char **name)
{
    struct reader reader = reader_over(message_body(message));
    *name = reader_cstring(&reader);
    struct bytes definition = reader.left, text = reader_text(&reader);
    if (reader_u16(&reader) != 0 || !reader_finished(&reader))
        return NULL;
    const struct statement *parsed = statement_new(definition, text.size, client->exchange->request.shape);
    const struct statement *described = statement_described(parsed, bytes_after(definition, text.size + 1),
                                                            statement_row_shape(bytes_of("")));
    statement_unref(parsed);
    return described;
}

static bool binds_and_runs(struct bytes messages, const char *name, struct buffer *replies)
{
    for (struct message message; message_peek(messages, &message) && message.type != 'S';
         messages = bytes_after(messages, message.size)) {
        struct reader reader = reader_over(message_body(&message));
        bool plain = message.type != 'D' || reader_byte(&reader) == 'P';
        plain = plain && reader_text(&reader).size == 0;
        if (message.type == 'B') {
            plain = plain && bytes_equal(reader_text(&reader), bytes_of(name)) &&
                    reader_u32(&reader) == 0; /* no parameters */
            uint16_t formats = reader_u16(&reader);
            plain = plain && formats <= 1 && (formats == 0 || reader_u16(&reader) <= 1);
        } else if (message.type == 'E') {
            reader_u32(&reader);
        }
        if (!plain || !reader_finished(&reader))
            return false;
        if (message.type != 'E')
            put_empty_message(replies, message.type == 'B' ? '2' : 'n');
    }
    return true;
}

static bool can_prepare(const struct client *client, const char *name, const struct statement *statement)
{
    return prepared_find(client->prepared, name) == NULL &&
           prepared_fits(client->prepared, statement->definition_size);
}

/* Takes over the reference. */
static void accept_parse(struct client *client, const char *name, const struct statement *statement)
{
    if (name[0] == '\0') {
        statement_replace(&client->unnamed, statement);
    } else {
        prepared_add(&client->prepared, name, statement);
        client->lane->stats.of[STAT_CLIENT_PARSES]++;
    }
    put_empty_message(client_output(client), '1');
}

static bool answer_extended(struct client *client, const struct message *first)
{
    const struct prepared *prepared = client->exchange->request.prepared;
    const char *name = prepared ? prepared->name : "";
    bool parses = first->type == 'P';
    const struct statement *statement = parses ? parse_plain(client, first, &name) : NULL;
    bool is_known = parses ? statement != NULL && (name[0] == '\0' || can_prepare(client, name, statement))
                           : prepared != NULL;
    struct buffer replies = {0};
    bool plain =
        is_known &&
        binds_and_runs(bytes_after(stream_input(&client->stream), parses ? first->size : 0), name, &replies);
    if (plain && parses)
        accept_parse(client, name, statement_ref(statement));
    if (plain)
        buffer_append_bytes(client_output(client), buffer_bytes(&replies));
    statement_unref(statement);
    buffer_free(&replies);
    return plain;
}

/* For a request that runs one statement without parameters or rows: gives the replies before its
 * CommandComplete. Returns false, having done nothing, if the request is not that plain. */
static bool answer_up_to_tag(struct client *client, const struct message *first)
{
    const char *types = client->exchange->request.types;
    if (strcmp(types, "Q") == 0 && strlen(first->bytes.data + HEADER_SIZE) == first->size - HEADER_SIZE - 1) {
        statement_replace(&client->unnamed, NULL);
        return true;
    }
    types += types[0] == 'P';
    return client->mode != POOL_SESSION && (strcmp(types, "BES") == 0 || strcmp(types, "BDES") == 0) &&
           answer_extended(client, first);
}

/* No server has seen a transaction that the pooler has aborted, and under overload none is to be had. */
static bool end_aborted_transaction(struct client *client, const struct message *first)
{
    if (!sql_only_ends_transaction(message_statement(client, first), client->dialect) ||
        !answer_up_to_tag(client, first))
        return false;
    put_text_message(client_output(client), 'C', "ROLLBACK");
    client->exchange->begin = BEGIN_NONE;
    return true;
}

/* Saves the server a round trip, and the client holds no connection while it takes one. */
static bool defer_begin(struct client *client, const struct message *first)
{
    struct exchange *exchange = client->exchange;
    if (exchange->request.prepares || !answer_up_to_tag(client, first))
        return false;
    usage_count_request(client);
    put_text_message(client_output(client), 'C',
                     exchange->request.shape.form == SQL_FORM_BEGIN ? "BEGIN" : "START TRANSACTION");
    exchange->begin = BEGIN_DEFERRED;
    exchange->begin_modes = exchange->request.shape.modes;
    return true;
}

/* A client that prepares its BEGIN and blocks for the answer may be holding up, in the same thread, the
 * transactions that fill the pool. */
static bool prepare_begin(struct client *client, const struct message *parse)
{
    const char *name;
    const struct statement *statement = parse_plain(client, parse, &name);
    if (statement == NULL || name[0] == '\0' || !can_prepare(client, name, statement)) {
        statement_unref(statement);
        return false;
    }
    accept_parse(client, name, statement);
    return true;
}

static bool deallocate_locally(struct client *client, const struct message *query)
{
    struct reader reader = reader_over(message_body(query));
    struct bytes text = reader_text(&reader);
    char *name = reader_finished(&reader) ? commands_lone_deallocate(client, text) : NULL;
    struct prepared *prepared = name ? prepared_find(client->prepared, name) : NULL;
    free(name);
    if (prepared == NULL)
        return false;
    prepared_remove(&client->prepared, prepared);
    statement_replace(&client->unnamed, NULL);
    put_text_message(client_output(client), 'C', "DEALLOCATE");
    return true;
}

/* A rule's error, and the route that a hint asks for, come on the way to a server. */
static bool concerns_rules(const struct client *client, const struct message *first)
{
    struct bytes text = message_statement(client, first);
    return sql_hint(text, client->dialect).size > 0 || rule_against(client, text) != NULL;
}

bool answer_request(struct client *client, const struct message *first)
{
    const struct exchange *exchange = client->exchange;
    const struct request *request = &exchange->request;
    if (request->size != 0 && exchange->begin == BEGIN_ABORTED)
        return end_aborted_transaction(client, first);
    if (client->mode == POOL_SESSION || exchange->begin != BEGIN_NONE || request->size == 0)
        return false;
    if (first->type == 'Q' && (request->expected & SQL_HAS_COMMANDS))
        return client->prepared != NULL && !concerns_rules(client, first) &&
               deallocate_locally(client, first);
    if (!request->has_shape || request->shape.form == SQL_FORM_OTHER ||
        (request->shape.modes != 0 && !route_wants_begin(client, request->shape.modes)) ||
        concerns_rules(client, first))
        return false;
    if (strcmp(request->types, "PS") == 0)
        return prepare_begin(client, first);
    return client->mode == POOL_TRANSACTION && client->server == NULL && defer_begin(client, first);
}
