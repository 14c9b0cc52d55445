#include "idle.h"

#include <stdlib.h>

#include "dispatch.h"
#include "forward.h"
#include "link.h"
#include "request.h"
#include "routing/rejections.h"
#include "routing/route.h"
#include "sql/ending.h"
#include "statements/commands.h"
#include "statements/sequences.h"
#include "usage.h"
#include "wire/writer.h"

/* A BEGIN that nothing follows goes alone after this long, so that timeouts and now() behave. */
#define BEGIN_DELAY MILLISECONDS(3)

static void end_request(struct client *client)
{
    client_ready(client, client_local_status(client));
    if (client_local_status(client) == 'I')
        exchange_end(client);
}

void idle_fail_request(struct client *client, const struct error *error)
{
    struct exchange *exchange = client->exchange;
    struct message message;
    if (exchange->query_started_at == 0 || !message_peek(stream_input(&client->stream), &message))
        return;
    link_stop_waiting(client);
    client->state = CLIENT_IDLE;
    /* Or the rest of the transaction would commit without this request. */
    if (exchange->begin != BEGIN_NONE || (exchange->request.expected & SQL_BEGINS))
        exchange->begin = BEGIN_ABORTED;
    meter_error(client->lane, error);
    put_error(client_output(client), "ERROR", error);
    client_discard(client, &message);
    if (message.type == 'Q' || message.type == 'F')
        end_request(client);
    else
        client->skipping = true;
}

static bool close_locally(struct client *client, const struct message *message)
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

/* Messages that need no server. */
static bool answer_message(struct client *client, const struct message *message)
{
    char type = message->type;
    if (!client->skipping && type != 'S' && type != 'H' && type != 'd' && type != 'c' && type != 'f' &&
        (type != 'C' || !message_complete(message) || !close_locally(client, message)))
        return false;
    client_discard(client, message);
    if (type == 'S') {
        client->skipping = false;
        end_request(client);
    }
    return true;
}

static void on_begin_due(struct alarm *alarm)
{
    struct client *client = CONTAINER_OF(alarm, struct exchange, begin_timer)->client;
    client->exchange->request = (struct request){0};
    route_request(client);
}

void idle_send_begin(struct client *client)
{
    if (client->exchange == NULL || !alarm_is_set(&client->exchange->begin_timer))
        return;
    alarm_clear(&client->exchange->begin_timer);
    on_begin_due(&client->exchange->begin_timer);
    if (client->state == CLIENT_WAITING)
        dispatch_lane(client->lane);
}

static void await_next_request(struct exchange *exchange)
{
    alarm_init(&exchange->begin_timer, on_begin_due);
    alarm_set(&exchange->begin_timer, worker_now() + BEGIN_DELAY);
}

void idle_join_begin(struct client *client)
{
    struct exchange *exchange = client->exchange;
    struct message message;
    if (exchange->begin != BEGIN_DEFERRED || exchange->query_started_at != 0 || exchange->loss != NULL ||
        !message_peek(stream_input(&client->stream), &message) || !client_message_ready(client, &message))
        return;
    link_stop_waiting(client);
    client->state = CLIENT_IDLE;
    await_next_request(exchange);
}

void idle_discard_request(struct client *client)
{
    struct message request = {.size = client->exchange->request.size};
    request.bytes = bytes_first(stream_input(&client->stream), request.size);
    client_discard(client, &request);
    end_request(client);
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
    await_next_request(exchange);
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

/* Whole requests that need no server. */
static bool answer_request(struct client *client, const struct message *first)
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

static enum progress take_request(struct client *client, const struct message *first)
{
    struct exchange *exchange = exchange_begin(client);
    exchange->query_started_at = worker_now();
    exchange->wait_noticed = false;
    alarm_clear(&exchange->begin_timer);
    if (client->mode == POOL_SESSION && client->server != NULL) {
        link_start(client->server);
        return BLOCKED;
    }
    request_examine(client);
    if (client->cancel_pending) {
        client->cancel_pending = false;
        idle_fail_request(client, &canceled_by_user);
        return MOVED_ON;
    }
    if (answer_request(client, first)) {
        idle_discard_request(client);
        return MOVED_ON;
    }
    if (client->server != NULL && sequences_hold_is_unfair(client))
        link_release(client->server);
    if (client->server != NULL)
        link_start(client->server);
    else if (!route_request(client))
        return MOVED_ON;
    return BLOCKED;
}

static enum progress take_next(struct client *client)
{
    struct message message;
    if (!client_finish_discarding(client) || !message_peek(stream_input(&client->stream), &message))
        return NEEDS_INPUT;
    if (stream_congested(&client->stream) || !client_can_be_told(client) ||
        !client_message_valid(client, &message))
        return BLOCKED;
    if (message.type == 'X') {
        client->leaving = client->said_goodbye = true;
        return BLOCKED;
    }
    if (answer_message(client, &message))
        return MOVED_ON;
    return client_message_ready(client, &message) ? take_request(client, &message) : NEEDS_INPUT;
}

bool idle_input(struct client *client)
{
    enum progress progress;
    do
        progress = take_next(client);
    while (progress == MOVED_ON);
    return progress == NEEDS_INPUT;
}
