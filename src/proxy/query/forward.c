#include "forward.h"

#include "effects.h"
#include "judge.h"
#include "link.h"
#include "request.h"
#include "routing/rejections.h"
#include "routing/retry.h"
#include "routing/route.h"
#include "servers/roles.h"
#include "statements/commands.h"
#include "statements/prepared.h"
#include "usage.h"
#include "wire/writer.h"

enum {
    MAX_RETAINED = 256 * 1024,
    /* A server that keeps reading may still hold back its replies, and each costs memory until it comes. */
    MAX_UNANSWERED_MESSAGES = 1 << 16,
    MAX_UNANSWERED_TEXT = MAX_STATEMENT_SIZE,
};

static void end_batch(struct client *client)
{
    struct exchange *exchange = client->exchange;
    bool may_end = exchange->batch.number == 0 || exchange->batch.may_end;
    exchange->batch = (struct batch){.number = exchange->batch.number + 1};
    statement_replace(&exchange->statements.unnamed, NULL);
    /* A failed prelude makes the server skip only as far as this. */
    exchange->held_back = input_is_retained(client);
    exchange->retry.is_examined = false;
    /* Subscriptions, and startup values that a function has reset, are settled between transactions. So is
     * the route, and a read-only mode that was only for this request. */
    if (client->subscriptions != NULL || exchange->retry.may_have_run || server_is_replica(client->server) ||
        (config_has_routes(registry.config) && client->mode != POOL_SESSION && may_end) ||
        (exchange->expected & (SQL_LISTENS | SQL_SETS_ANY)))
        exchange->barrier = true;
}

enum progress forward_from(struct client *client, const struct message *message, size_t offset,
                           enum purpose purpose, const void *subject)
{
    struct exchange *exchange = client->exchange;
    char type = message->type;
    stream_write(&client->server->stream, bytes_after(message->bytes, offset));
    server_sent(client->server, type, purpose, subject);
    usage_note_message(client, message);
    exchange->streaming = (uint32_t)(message->size - message->bytes.size);
    if (exchange->query_started_at == 0 && client->server->replies.count > 0)
        exchange->query_started_at = worker_now();
    input_advance(client, message->bytes.size);
    if (request_ends_with_ready(type))
        end_batch(client);
    else if (type == 'B')
        exchange->batch.state = BATCH_BOUND;
    else if (exchange->batch.state == BATCH_EMPTY && type != 'H' && type != 'd' && type != 'c' && type != 'f')
        exchange->batch.state = BATCH_OPEN;
    return MOVED_ON;
}

enum progress forward_after_replies(struct client *client)
{
    client->exchange->barrier = client->exchange->resuming = true;
    return MOVED_ON;
}

enum progress forward_refusal(struct client *client, const struct error *error)
{
    client->exchange->retry.is_tentative = false;
    exchange_release_input(client);
    put_bind(server_output(client->server), "", "pgcarpool refused the next message");
    server_sent(client->server, 'B', FOR_REFUSAL, error);
    client->exchange->refusal = NULL;
    return forward_after_replies(client);
}

bool refusal_reply(struct server *server, const struct owed *entry, const struct message *message)
{
    (void)message;
    meter_error(server->seat.lane, entry->subject);
    put_error(client_output(server->client), "ERROR", entry->subject);
    return true;
}

void refusal_ended(struct server *server, const struct owed *entry, enum outcome outcome)
{
    (void)entry;
    if (outcome == FAILED)
        server->client->exchange->help_failed = server->client->exchange->undone = true;
}

/* A Query also ends the unnamed statement. */
static enum progress forward_query(struct client *client, const struct message *message)
{
    struct reader reader = reader_over(message_body(message));
    struct bytes text = reader_text(&reader);
    if (!message_complete(message)) {
        note_unknown(client);
    } else if (reader_finished(&reader) && commands_may_matter(client)) {
        struct sql_shape shape = request_shape(client, text);
        if (note_statement(client, text, &shape, bytes_of("")))
            return commands_forward_query(client, message, text);
    }
    return prepared_forward_unnamed_end(client, message);
}

static enum progress forward_copy_data(struct client *client, const struct message *first)
{
    struct message run = *first, next;
    struct bytes input = client_unsent(client);
    size_t max_size = (size_t)configured()->max_packet_size;
    while (message_complete(&run) && message_peek(bytes_after(input, run.size), &next) && next.type == 'd' &&
           message_complete(&next) && message_valid(&next, max_size)) {
        run.size += next.size;
        run.bytes.size = run.size;
    }
    return forward_from(client, &run, 0, FOR_CLIENT, NULL);
}

static enum progress forward_message(struct client *client, const struct message *message)
{
    switch (message->type) {
    case 'Q':
        return forward_query(client, message);
    case 'P':
        client->exchange->unanswered_text += message->bytes.size;
        return prepared_forward_parse(client, message);
    case 'B':
        return prepared_forward_bind(client, message);
    case 'D':
        return prepared_forward_describe(client, message);
    case 'C':
        return prepared_forward_close(client, message);
    case 'E':
        return commands_forward_execute(client, message);
    case 'd':
        return forward_copy_data(client, message);
    case 'F':
        note_unknown(client);
        readback_guess_from(&client->exchange->readback, message_body(message), false);
        return forward_from(client, message, 0, FOR_CLIENT, NULL);
    default:
        return forward_from(client, message, 0, FOR_CLIENT, NULL);
    }
}

/* What the pooler sent ahead of it failed, and the client has had that error. */
static enum progress fail_message(struct client *client, const struct message *message)
{
    client->exchange->help_failed = false;
    if (message->type == 'Q' || message->type == 'F') {
        server_send_sync(client->server, FOR_CLIENT);
        end_batch(client);
    }
    client_discard(client, message);
    return MOVED_ON;
}

/* A short message can stand for a long statement, or make the pooler write many of its own. */
static bool is_too_far_ahead(const struct client *client)
{
    const struct server *server = client->server;
    return server->replies.count >= MAX_UNANSWERED_MESSAGES ||
           client->exchange->unanswered_text + buffer_size(&server->stream.out) > MAX_UNANSWERED_TEXT;
}

static bool must_wait(struct client *client)
{
    struct exchange *exchange = client->exchange;
    struct server *server = client->server;
    if (server->replies.count == 0) {
        exchange->barrier = false;
        exchange->unanswered_text = 0;
    } else if (is_too_far_ahead(client)) {
        exchange->barrier = true;
    }
    if ((!exchange->barrier && !exchange->held_back) || replies_await_copy_data(&server->replies))
        return false;
    server_ask_for_replies(server);
    return true;
}

static enum progress pass_rest(struct client *client)
{
    struct bytes part = bytes_first(client_unsent(client), client->exchange->streaming);
    stream_write(&client->server->stream, part);
    client->exchange->streaming -= (uint32_t)part.size;
    input_advance(client, part.size);
    return client->exchange->streaming > 0 ? NEEDS_INPUT : MOVED_ON;
}

static const struct error *screen(struct client *client, const struct message *message)
{
    const struct error *refusal =
        config_has_rejections(registry.config) ? rules_screen(client, message) : NULL;
    if (refusal == NULL && client->exchange->retry.is_rooted && server_is_replica(client->server))
        refusal = retry_screen(client, message);
    return refusal;
}

/* Replicas and rules have their say. */
static enum progress admit_message(struct client *client, const struct message *message)
{
    const struct exchange *exchange = client->exchange;
    struct server *server = client->server;
    if (server_is_replica(server) && !exchange->retry.is_examined)
        return retry_examine_next(client) ? MOVED_ON : BLOCKED;
    if (server_is_replica(server) && retry_is_latecomer(client, message)) {
        if (server->replies.count > 0)
            return forward_after_replies(client);
        return retry_await_replica(client) ? MOVED_ON : BLOCKED;
    }
    /* What cannot be kept for a second attempt waits until none can be needed. */
    if (server->prelude_left > 0 && (!message_complete(message) || exchange->retained > MAX_RETAINED))
        return forward_after_replies(client);
    if (config_has_rejections(registry.config) && rules_review_is_due(server))
        return rules_review_session(server);
    const struct error *refusal = screen(client, message);
    return refusal ? forward_refusal(client, refusal) : forward_message(client, message);
}

/* Only its header may have come. */
static enum progress take_message(struct client *client, const struct message *message)
{
    const struct exchange *exchange = client->exchange;
    struct server *server = client->server;
    /* Nobody would learn how a further request went. */
    if (client->leaving && exchange->batch.state == BATCH_EMPTY && !server->replies.copying_in)
        return BLOCKED;
    /* Only a COPY gets this far, and no reply would ever shorten its queue. */
    if (server->replies.count >= MAX_UNANSWERED_MESSAGES && message->type == 'S') {
        client_fail_with(client, SQLSTATE_LIMIT_EXCEEDED, "too many Sync messages during COPY");
        return BLOCKED;
    }
    if (exchange->refusal != NULL)
        return forward_refusal(client, exchange->refusal);
    if (exchange->help_failed)
        return fail_message(client, message);
    if (server_will_skip(server) && message->type != 'S') {
        client_discard(client, message);
        return MOVED_ON;
    }
    return client_message_ready(client, message) ? admit_message(client, message) : NEEDS_INPUT;
}

static enum progress forward_next(struct client *client)
{
    struct server *server = client->server;
    /* One that was opened for this client is ready before its login is over, and has had no prelude yet. */
    if (server->state != SERVER_READY || server->login != NULL || stream_congested(&server->stream) ||
        roles_cut_if_due(server))
        return BLOCKED;
    if (client->exchange->streaming > 0)
        return pass_rest(client);
    if (link_is_over(server)) {
        link_finish(server);
        return BLOCKED;
    }
    if (!client_finish_discarding(client))
        return NEEDS_INPUT;
    if (must_wait(client))
        return BLOCKED;

    struct message message;
    enum progress progress = input_peek(client, &message);
    return progress == MOVED_ON ? take_message(client, &message) : progress;
}

bool forward_input(struct client *client)
{
    enum progress progress;
    do
        progress = forward_next(client);
    while (progress == MOVED_ON && client->state == CLIENT_ACTIVE);
    return progress == NEEDS_INPUT;
}
