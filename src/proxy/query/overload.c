#include "overload.h"

#include <stdlib.h>

#include "idle.h"
#include "link.h"
#include "login/login.h"
#include "pool/meter.h"
#include "proxy/holders.h"

#define RETRY_HINT "The request was not run, and can be tried again."

/* Not so one that is queued only for its deferred BEGIN. */
static bool awaits_answer(const struct client *client)
{
    return client->login != NULL || client->exchange->query_started_at != 0;
}

/* The client stays connected if it can be told by an ERROR. */
static void turn_away(struct client *client, const struct error *error)
{
    if (client->login != NULL || client->replication != REPLICATION_NONE) {
        client_fail(client, error);
        return;
    }
    if (awaits_answer(client)) {
        idle_fail_request(client, error);
    } else {
        /* The BEGIN can still go with the next statement. */
        link_stop_waiting(client);
        client->state = CLIENT_IDLE;
        client->exchange->waiter.since = 0;
    }
    client_proceed(client);
}

void overload_trim_queue(struct lane *lane)
{
    static const struct error full = {
        .code = SQLSTATE_TOO_MANY_CONNECTIONS,
        .message = "too many requests are waiting for a server connection (max_wait_queue)",
        .hint = RETRY_HINT,
    };
    for (struct waiter *waiter; (waiter = pool_excess_waiter(lane)) != NULL;) {
        struct client *client = waiting_client(waiter);
        if (client->login != NULL && login_greet_unchecked(client))
            continue;
        if (awaits_answer(client)) {
            meter_count(lane, COUNT_QUEUE_REFUSALS);
            holders_report(lane->pool, "max_wait_queue reached");
        }
        turn_away(client, &full);
    }
}

/* PgBouncer disconnects. A file that bounds the queue was not written for PgBouncer, and its clients are
 * ready to try again. */
static bool timeout_disconnects(const struct pool *pool)
{
    return configured()->has.query_wait_disconnect ? configured()->query_wait_disconnect
                                                   : pool->limits.max_wait_queue == 0;
}

static const char *reason_for_wait(const struct client *client)
{
    if (client->exchange->retry.loss != NULL)
        return "Its server connection was lost, and the host does not answer.";
    if (client->state == CLIENT_ROUTING)
        return "No replica caught up in time.";
    return client->lane->pool->has_no_host ? "The cluster has no primary."
                                           : "No server connection became free in time.";
}

bool overload_time_out(struct client *client, uint64_t now)
{
    struct pool *pool = client->lane->pool;
    uint64_t since = client->exchange->waiter.since;
    bool waited_out = clock_expired(now, since, pool->wait_timeout);
    if (!waited_out && !clock_expired(now, since, pool->limits.query_timeout))
        return false;
    struct error *failure = pool_failure(pool);
    const struct exchange *exchange = client->exchange;
    bool is_in_doubt = exchange->retry.may_have_run && !sql_is_read(exchange->request.expected);
    struct error error = {
        .code = failure || pool->has_no_host || exchange->retry.loss ? SQLSTATE_CONNECTION_FAILURE
                : waited_out                                         ? SQLSTATE_TOO_MANY_CONNECTIONS
                                                                     : SQLSTATE_QUERY_CANCELED,
        .message = waited_out ? "query_wait_timeout" : "query_timeout",
        .detail = failure ? failure->message : reason_for_wait(client),
        .hint = is_in_doubt ? NULL : RETRY_HINT,
    };
    bool disconnects = !waited_out || is_in_doubt || client->login != NULL || timeout_disconnects(pool);
    if (disconnects || awaits_answer(client)) {
        meter_timeout(client->lane, waited_out ? TIMEOUT_QUERY_WAIT : TIMEOUT_QUERY);
        holders_report(pool, error.message);
        if (!disconnects && configured()->log_pooler_errors)
            client_log(client, LEVEL_WARNING, "pooler error: %s", error.message);
    }
    if (disconnects)
        client_fail(client, &error);
    else
        turn_away(client, &error);
    free(failure);
    return true;
}
