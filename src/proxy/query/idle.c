#include "idle.h"

#include "answers.h"
#include "dispatch.h"
#include "input.h"
#include "link.h"
#include "request.h"
#include "routing/route.h"
#include "statements/sequences.h"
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

/* Messages that need no server. */
static bool answer_message(struct client *client, const struct message *message)
{
    char type = message->type;
    if (!client->skipping && type != 'S' && type != 'H' && type != 'd' && type != 'c' && type != 'f' &&
        (type != 'C' || !message_complete(message) || !answer_close(client, message)))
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
    if (exchange->begin != BEGIN_DEFERRED || exchange->query_started_at != 0 ||
        exchange->retry.loss != NULL || !message_peek(stream_input(&client->stream), &message) ||
        !client_message_ready(client, &message))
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
        if (exchange->begin == BEGIN_DEFERRED)
            await_next_request(exchange);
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
    if (!client_finish_discarding(client))
        return NEEDS_INPUT;
    if (stream_congested(&client->stream) || !client_can_be_told(client))
        return BLOCKED;
    enum progress progress = input_peek(client, &message);
    if (progress != MOVED_ON)
        return progress;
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
    /* What a cancel was meant for has gone by, and it must not hit a later request. */
    if (client->cancel_pending && stream_input(&client->stream).size == 0)
        client->cancel_pending = false;
    return progress == NEEDS_INPUT;
}
