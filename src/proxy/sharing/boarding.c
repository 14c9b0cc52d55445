#include "boarding.h"

#include <limits.h>

#include "proxy/explain.h"
#include "query/judge.h"
#include "query/link.h"
#include "query/prelude.h"
#include "query/request.h"
#include "ride.h"
#include "statements/prepared.h"

/* A pool that was crowded this recently will be again, so requests start rides even on a free connection. */
#define CROWDED_FOR MILLISECONDS(20)

#define MAY_RIDE SHARED_BEHIND

enum {
    MAX_STALLS = 2,        /* after which a request runs alone */
    MAX_PASSED_OVER = 256, /* waiters that one turn looks past */
};

static enum sharing_event statement_obstacle(uint32_t effects, bool trusted, const struct standing *standing)
{
    if (effects & SQL_BEGINS)
        return ALONE_IN_TRANSACTION;
    if (!sql_is_read(effects) || (effects & SQL_TEXT_MATTERS))
        return ALONE_NOT_A_READ;
    if (!trusted)
        return ALONE_UNPROVEN;
    return standing_is_good(standing) ? MAY_RIDE : ALONE_NO_STANDING;
}

struct explanation explain_statement(struct database *database, const char *sql)
{
    uint32_t serial;
    struct sql_catalog *catalog = trust_catalog(&database->trust, &serial);
    struct sql_dialect dialect = sql_dialect_of("UTF8", "UTF8", "on");
    struct sql_verdict verdict;
    sql_judge(bytes_of(sql), dialect, catalog, &verdict);
    struct explanation explanation = {verdict.effects, ALONE_TURNED_OFF};
    sql_verdict_free(&verdict);
    sql_catalog_unref(catalog);

    struct hash128 fingerprint = sql_scan(bytes_of(sql), dialect).fingerprint;
    struct standing best = {0};
    for (unsigned worker = 0; worker < worker_count; worker++) {
        const struct history *history = history_on(worker, &database->trust, dialect, fingerprint);
        if (history != NULL && standing_is_good(&history->standing))
            best = history->standing;
    }
    if (configured()->shared_pipelining)
        explanation.event = statement_obstacle(
            explanation.effects, serial != 0 || !(explanation.effects & SQL_NEEDS_CATALOG), &best);
    return explanation;
}

static enum sharing_event obstacle(struct client *client)
{
    const struct exchange *exchange = client->exchange;
    const struct request *request = &exchange->request;
    if (!configured()->shared_pipelining || client->mode == POOL_SESSION)
        return ALONE_TURNED_OFF;
    if (exchange->begin != BEGIN_NONE || (request->expected & SQL_BEGINS))
        return ALONE_IN_TRANSACTION;
    if (client->has_backend_options)
        return ALONE_OWN_BACKEND;
    if (exchange->attempts > 0 || exchange->stalls >= MAX_STALLS)
        return ALONE_TAKEN_BACK;
    if (request->prepares)
        return ALONE_PREPARES;
    /* A client that has sent more is pipelining already. */
    if (!request->is_single || request->size > MAX_RIDER_REQUEST ||
        request->size != stream_input(&client->stream).size)
        return ALONE_NOT_ONE_REQUEST;
    /* DDL may have been acknowledged while it waited. */
    request_reexamine_if_stale(client);
    const struct history *history = request_history(request);
    return statement_obstacle(request->expected, request->effects == request->expected,
                              history ? &history->standing : &(struct standing){0});
}

/* Where its Bind has to point; NULL if that is not a named statement. */
static bool find_copy(struct server *server, const struct client *client, const struct copy **copy)
{
    const struct prepared *prepared = client->exchange->request.prepared;
    *copy = prepared ? prepared_copy(server, client, prepared) : NULL;
    return prepared == NULL || *copy != NULL;
}

static enum sharing_event try_to_lead(struct server *server, struct client *client)
{
    struct lane *lane = client->lane;
    const struct backend *backend = &server->backend;
    const struct copy *copy;
    enum sharing_event event = obstacle(client);
    if (event != MAY_RIDE)
        return event;
    if (clock_since(worker_now(), lane->sharing.crowded_at) >= CROWDED_FOR && !backend->read_only)
        return ALONE_NOT_NEEDED;
    if (!prelude_is_possible_for_riders(server, client))
        return ALONE_OWN_BACKEND;
    if (!find_copy(server, client, &copy))
        return ALONE_PREPARES;
    ride_open(server, client);
    ride_board(server, client, copy);
    return SHARED_FIRST;
}

void boarding_learn(const struct client *client)
{
    const struct exchange *exchange = client->exchange;
    struct history *history = exchange->request.is_single && exchange->batch.number == 1
                                  ? request_history(&exchange->request)
                                  : NULL;
    if (history == NULL || !sql_is_read(exchange->expected))
        return;
    struct sharing *sharing = &client->lane->sharing;
    uint64_t took = clock_since(worker_now(), exchange->linked_at);
    sharing_note_distance(sharing, took);
    if (took > sharing_short_limit(sharing) || exchange->reply_size > MAX_RIDER_REPLY) {
        standing_revoke(&history->standing);
    } else {
        standing_reward(&history->standing);
        sharing_note_wait(sharing, took);
    }
}

static bool takes_riders(const struct server *server)
{
    const struct ride *ride = &server->ride;
    return !ride->closed && ride->depth < ride->seats && !(ride->scrubbing && server->prelude_left > 0);
}

/* With `may_switch`, the connection changes to the client's settings if it has others. */
static bool try_to_follow(struct server *server, struct client *client, bool may_switch)
{
    const struct copy *copy;
    bool alike = settings_alike(server->backend.riders_settings, client->settings);
    if (client->login != NULL || (!alike && !may_switch) || obstacle(client) != MAY_RIDE ||
        !find_copy(server, client, &copy) || (!alike && !prelude_is_possible_for_riders(server, client)))
        return false;
    pool_dequeue(client->lane, &client->exchange->waiter);
    if (!alike)
        prelude_send_for_riders(server, client);
    ride_board(server, client, copy);
    client->lane->sharing.events[SHARED_BEHIND]++;
    return true;
}

static struct client *client_at(struct list *link)
{
    return waiting_client(CONTAINER_OF(link, struct waiter, link));
}

/* Boards up to `most` waiters from anywhere near the front, and returns whether there were any. */
static bool pick_riders(struct server *server, bool may_switch, unsigned most)
{
    unsigned passed_over = 0, picked = 0;
    list_each_safe(link, &server->seat.lane->waiters) {
        if (!takes_riders(server) || picked == most || passed_over == MAX_PASSED_OVER)
            break;
        bool boarded = try_to_follow(server, client_at(link), may_switch);
        picked += boarded;
        passed_over += !boarded;
    }
    return picked > 0;
}

/* They cost the waiters that they pass next to nothing. One connection is filled before the next, as a write
 * costs much the same whatever its size, and clients with equal settings go together. */
static void fill(struct server *server)
{
    struct lane *lane = server->seat.lane;
    server->ride.seats =
        sharing_depth(&lane->sharing, (unsigned)lane->waiting + 1, lane_may_use_idle_seat(lane));
    do
        pick_riders(server, false, UINT_MAX);
    while (server->ride.depth <= server->ride.seats / 2 && pick_riders(server, true, 1));
}

void boarding_assign(struct server *server, struct client *client, bool crowded)
{
    struct sharing *sharing = &client->lane->sharing;
    uint64_t now = worker_now(), waited = clock_since(now, client->exchange->waiter.since);
    sharing_note_turn(sharing, now);
    if (crowded)
        sharing->crowded_at = now;
    if (client->login == NULL) {
        enum sharing_event event = try_to_lead(server, client);
        sharing->events[event]++;
        if (event == SHARED_FIRST) {
            if (sharing_wants_express(sharing, waited, now))
                ride_make_express(server);
            fill(server);
            return;
        }
    }
    link_assign(server, client);
    client_proceed(client);
}

/* The queue may be long with slow requests, and the reads are the latest in it. */
static struct client *latest_rider(struct lane *lane, struct list **cursor)
{
    for (unsigned looked = 0; *cursor != &lane->waiters && looked < MAX_PASSED_OVER; looked++) {
        struct client *client = client_at(*cursor);
        *cursor = (*cursor)->previous;
        if (client->login == NULL && obstacle(client) == MAY_RIDE)
            return client;
    }
    return NULL;
}

void boarding_prepare_express(struct lane *lane)
{
    const struct waiter *first = list_first(&lane->waiters, struct waiter, link);
    uint64_t now = worker_now();
    if (first == NULL || list_empty(&lane->idle) || !pool_can_spare_express(lane->pool) ||
        !sharing_wants_express(&lane->sharing, clock_since(now, first->since), now) ||
        !lane_may_use_idle_seat(lane))
        return;
    struct list *cursor = lane->waiters.previous;
    struct client *client = latest_rider(lane, &cursor);
    if (client == NULL)
        return;
    uint64_t since = first->since - 1;
    pool_dequeue(lane, &client->exchange->waiter);
    client->exchange->waiter.since = since;
    link_wait_again(client);
}

void boarding_fill_express(struct lane *lane)
{
    struct server *server = lane->sharing.express;
    if (server == NULL || list_empty(&lane->waiters) || !ride_stays_open(server))
        return;
    fill(server);
    struct list *cursor = lane->waiters.previous;
    for (struct client *client; takes_riders(server) && (client = latest_rider(lane, &cursor)) != NULL;)
        try_to_follow(server, client, true);
}
