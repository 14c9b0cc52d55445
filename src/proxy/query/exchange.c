#include "exchange.h"

#include <stdlib.h>

#include "caching/caching.h"
#include "input.h"
#include "listening/subscriptions.h"
#include "routing/route.h"
#include "statements/commands.h"
#include "wire/writer.h"

enum {
    MAX_SPARES = 1024
};

/* Each transaction needs one, so a worker reuses them. */
static _Thread_local struct exchange *spares[MAX_SPARES];
static _Thread_local unsigned spare_count;

struct exchange *exchange_begin(struct client *client)
{
    if (client->exchange != NULL)
        return client->exchange;
    struct exchange *exchange = spare_count > 0 ? spares[--spare_count] : xmalloc(sizeof *exchange);
    *exchange = (struct exchange){.client = client, .started_at = worker_now()};
    list_init(&exchange->begin_timer.link);
    list_init(&exchange->grace.link);
    list_init(&exchange->route.link);
    client->exchange = exchange;
    return exchange;
}

void exchange_release_input(struct client *client)
{
    struct exchange *exchange = client->exchange;
    if (input_is_retained(client))
        return;
    stream_consume(&client->stream, exchange->retained);
    exchange->retained = 0;
    exchange->held_back = false;
    if (exchange->begin == BEGIN_DEFERRED)
        exchange->begin = BEGIN_NONE;
}

const struct statement *client_statement(const struct client *client, const char *name)
{
    if (name[0] == '\0')
        return client->exchange->statements.unnamed ? client->exchange->statements.unnamed : client->unnamed;
    const struct prepared *prepared = prepared_find(client->prepared, name);
    return prepared ? prepared->statement : NULL;
}

struct bytes message_statement(const struct client *client, const struct message *message)
{
    struct reader reader = reader_over(message_body(message));
    if (message->type != 'Q' && message->type != 'P' && message->type != 'B')
        return bytes_of("");
    if (message->type != 'Q')
        reader_text(&reader);
    if (message->type != 'B')
        return (struct bytes){reader.left.data, strnlen(reader.left.data, reader.left.size)};
    const struct statement *statement = client_statement(client, reader_cstring(&reader));
    return statement ? statement_text(statement) : bytes_of("");
}

void exchange_rewind(struct exchange *exchange)
{
    exchange->retained = exchange->effects = exchange->expected = 0;
    exchange->held_back = exchange->barrier = exchange->resuming = exchange->help_failed = false;
    exchange->batch.state = BATCH_EMPTY;
    exchange->channels.are_lent = exchange->retry.is_tentative = false;
    exchange->retry.is_rooted = exchange->retry.has_snapshot = exchange->retry.is_examined = false;
    statement_replace(&exchange->statements.unnamed, NULL);
    commands_unbind_all(exchange);
    if (readback_wanted(&exchange->readback) || exchange->readback.asked_for != NULL)
        readback_free(&exchange->readback);
}

void exchange_end(struct client *client)
{
    struct exchange *exchange = client->exchange;
    if (exchange == NULL)
        return;
    route_end(client);
    if (writes_are_tracked)
        caching_end(client);
    exchange_rewind(exchange);
    free(exchange->rejection);
    free(exchange->retry.loss);
    alarm_clear(&exchange->begin_timer);
    alarm_clear(&exchange->grace);
    client->exchange = NULL;
    if (spare_count < MAX_SPARES)
        spares[spare_count++] = exchange;
    else
        free(exchange);
}

void client_become_idle(struct client *client)
{
    if (client->exchange->channels.ready_withheld)
        client_ready(client, 'I');
    else if (client->subscriptions != NULL)
        subscriptions_deliver(client);
    route_note_end(client);
    exchange_end(client);
    client->state = CLIENT_IDLE;
    client->active_at = worker_now();
}

static void count_query(struct client *client, char status)
{
    struct exchange *exchange = client->exchange;
    uint64_t now = worker_now();
    exchange->ready_at = now;
    exchange->cancel_sent &= client->server != NULL && client->server->cancels > 0;
    if (exchange->query_started_at == 0)
        return;
    lane_time(client->lane, TIMING_QUERY, clock_since(now, exchange->query_started_at));
    if (status == 'I') {
        lane_time(client->lane, TIMING_TRANSACTION, clock_since(now, exchange->started_at));
        exchange->started_at = now;
    }
    bool more_in_flight = client->server != NULL && client->server->replies.count > 0;
    exchange->query_started_at = more_in_flight ? now : 0;
}

void client_ready(struct client *client, char status)
{
    if (client_is_fetching(client))
        fetch_end(client, true);
    if (client->exchange != NULL)
        count_query(client, status);
    if (status == 'I' && client->subscriptions != NULL)
        subscriptions_deliver(client);
    put_ready(client_output(client), status);
}
