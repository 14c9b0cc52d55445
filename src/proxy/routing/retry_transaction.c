/* The further statements of a transaction on a replica: each runs there, waits for it, or takes the
 * transaction to the primary. */
#include "query/judge.h"
#include "query/link.h"
#include "query/request.h"
#include "retry.h"
#include "route.h"
#include "sql/ending.h"

static bool needs_freshness(const struct request *request)
{
    return request->size == 0 || (request->after_begin & TAKES_SNAPSHOT);
}

/* Whether the request starts by ending a transaction that would leave nothing behind, and so can end
 * anywhere. */
static bool is_about_to_end(const struct client *client)
{
    const struct request *request = &client->exchange->request;
    bool runs_first = request->types[0] == 'Q' || request->types[request->types[0] == 'P'] == 'B';
    return (request->expected & SQL_CONTROLS_TRANSACTION) && !request->begins && runs_first &&
           (client->server->replies.status == 'E' || !link_expects_state(client)) &&
           sql_starts_by_ending(request_text(client), client->dialect);
}

static bool needs_primary(const struct request *request)
{
    const struct history *history = request_history(request);
    return (request->expected & (NEEDS_PRIMARY | SQL_BEGINS)) ||
           (history != NULL && history->refused_by_replica);
}

static void move_to_primary(struct client *client)
{
    bool has_failed = client->server->replies.status == 'E';
    link_abandon(client->server, NULL);
    client->exchange->retry.is_inside = true;
    retry_start_over(client);
    if (has_failed)
        client->exchange->begin = BEGIN_ABORTED;
    route_to_primary(client);
}

bool retry_await_replica(struct client *client)
{
    static const struct error lagging = {
        .code = SQLSTATE_SERIALIZATION_FAILURE,
        .message = "the replica of this read-only transaction has fallen behind",
        .hint = "Retry the transaction.",
    };
    struct exchange *exchange = client->exchange;
    enum freshness freshness = route_await_freshness(client, !exchange->retry.is_rooted);
    if (freshness != STALE)
        return freshness == FRESH;
    if (!exchange->retry.is_rooted && !exchange->cancel_sent) {
        move_to_primary(client);
        return false;
    }
    exchange->refusal = exchange->cancel_sent ? &canceled_by_user : &lagging;
    return true;
}

bool retry_examine_next(struct client *client)
{
    struct exchange *exchange = client->exchange;
    const struct request *request = &exchange->request;
    if (exchange->query_started_at == 0)
        exchange->query_started_at = worker_now();
    request_examine(client);
    exchange->retry.is_rooted |= client->server->replies.status != 'T';
    /* It may end the transaction and start another. */
    exchange->retry.has_snapshot &= !(request->expected & SQL_CONTROLS_TRANSACTION);

    if ((!exchange->retry.is_rooted && needs_primary(request)) ||
        ((needs_primary(request) || needs_freshness(request)) && is_about_to_end(client))) {
        move_to_primary(client);
        return false;
    }
    if (needs_freshness(request) && !exchange->retry.has_snapshot && client->server->replies.status == 'T' &&
        !retry_await_replica(client))
        return false;
    /* It may have waited, and then have turned out not to need to. */
    route_stop_waiting(client);
    exchange->route.deadline = 0;
    retry_prepare(client->server);
    return true;
}

static uint32_t effects_of(struct client *client, struct bytes text)
{
    struct sql_shape shape = sql_scan(text, client->dialect);
    return judge(client, text, &shape).expected;
}

bool retry_is_latecomer(struct client *client, const struct message *message)
{
    const struct exchange *exchange = client->exchange;
    if (exchange->request.size != 0 || exchange->retry.has_snapshot || client->server->replies.status == 'E')
        return false;
    if (client_awaits_replica(client))
        return true;
    if (client->request_at <= exchange->route.covers)
        return false;
    struct bytes text = message_statement(client, message);
    return text.size > 0 ? !message_complete(message) || (effects_of(client, text) & TAKES_SNAPSHOT)
                         : message->type == 'F';
}

const struct error *retry_screen(struct client *client, const struct message *message)
{
    static const struct error out_of_place = {
        .code = SQLSTATE_FEATURE_NOT_SUPPORTED,
        .message = "statement needs the primary, but its read-only transaction runs on a replica",
        .detail = "Advisory locks, held cursors and signals to backends concern one host only.",
        .hint = "Run it first in the transaction, or put /* pgcarpool: primary */ in its first statement.",
    };
    struct bytes text = message->type != 'P' ? message_statement(client, message) : bytes_of("");
    if (text.size == 0 || !message_complete(message))
        return NULL;
    uint32_t effects = effects_of(client, text), lock = SQL_PRIMARY_ONLY | SQL_WRITES;
    bool is_known = !(effects & SQL_OPAQUE);
    return is_known && ((effects & (SQL_ADVISORY_LOCKS | SQL_HELD_CURSORS)) || (effects & lock) == lock)
               ? &out_of_place
               : NULL;
}
