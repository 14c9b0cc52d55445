#include "boarding.h"

#include "judge.h"
#include "link.h"
#include "prelude.h"
#include "prepared.h"
#include "proxy/explain.h"
#include "request.h"
#include "ride.h"

/* A pool that was crowded this recently will be again, so requests start rides even on a free connection. */
#define CROWDED_FOR MILLISECONDS(20)

#define MAY_RIDE SHARED_BEHIND

enum {
    MAX_STALLS = 2,        /* after which a request runs alone */
    MAX_PASSED_OVER = 256, /* waiters that one turn looks past */
    MAX_OPEN_RIDES = 64,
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

void boarding_assign(struct server *server, struct client *client, bool crowded)
{
    struct sharing *sharing = &client->lane->sharing;
    if (crowded)
        sharing->crowded_at = worker_now();
    if (client->login == NULL) {
        enum sharing_event event = try_to_lead(server, client);
        sharing->events[event]++;
        if (event == SHARED_FIRST)
            return;
    }
    link_assign(server, client);
    client_proceed(client);
}

void boarding_learn(const struct client *client)
{
    const struct exchange *exchange = client->exchange;
    struct history *history =
        exchange->request.is_single && exchange->batch == 1 ? request_history(&exchange->request) : NULL;
    if (history == NULL || !sql_is_read(exchange->expected))
        return;
    struct sharing *sharing = &client->lane->sharing;
    uint64_t took = clock_since(worker_now(), exchange->linked_at);
    if (took > sharing_short_limit(sharing) || exchange->reply_size > MAX_RIDER_REPLY) {
        standing_revoke(&history->standing);
    } else {
        standing_reward(&history->standing);
        sharing_note_wait(sharing, took);
    }
}

/* The rides that one turn may add to. Those that it has itself opened come first. */
struct open_rides {
    struct server *servers[MAX_OPEN_RIDES];
    unsigned count;
    unsigned fresh;
};

static unsigned room_on(const struct server *server)
{
    return MAX_RIDERS - server->ride.depth;
}

static bool takes_riders(struct server *server)
{
    struct ride *ride = &server->ride;
    if (ride->closed || ride->depth >= MAX_RIDERS || (ride->scrubbing && server->prelude_left > 0))
        return false;
    if (!ride->fresh && seat_is_wanted_back(&server->seat, worker_now()))
        ride->closed = true;
    return !ride->closed;
}

static void collect(struct lane *lane, struct open_rides *rides, bool fresh)
{
    list_each(link, &lane->sharing.rides) {
        struct server *server = CONTAINER_OF(link, struct server, ride.link);
        if (rides->count < MAX_OPEN_RIDES && server->ride.fresh == fresh && takes_riders(server))
            rides->servers[rides->count++] = server;
    }
}

/* Fills one connection before the next, as a write costs much the same whatever its size. */
static bool board_any(struct open_rides *rides, struct client *client)
{
    if (obstacle(client) != MAY_RIDE)
        return false;
    for (unsigned i = 0; i < rides->count; i++) {
        struct server *server = rides->servers[i];
        const struct copy *copy;
        if (!settings_alike(server->backend.riders_settings, client->settings) ||
            !find_copy(server, client, &copy))
            continue;
        pool_dequeue(client->lane, &client->exchange->waiter);
        ride_board(server, client, copy);
        client->lane->sharing.events[SHARED_BEHIND]++;
        if (room_on(server) == 0) {
            rides->fresh -= i < rides->fresh;
            memmove(&rides->servers[i], &rides->servers[i + 1],
                    (--rides->count - i) * sizeof(struct server *));
        }
        return true;
    }
    return false;
}

/* A ride ends only when it has run empty, so nobody boards an old one while anyone else needs a connection.
 */
static bool connection_is_needed(struct lane *lane)
{
    const struct waiter *first = list_first(&lane->waiters, struct waiter, link);
    return trust_refresh_due(&lane->pool->key.database->trust, worker_now()) ||
           pool_has_earlier_waiter(lane, first->since);
}

void boarding_fill(struct lane *lane)
{
    struct open_rides rides = {.count = 0};
    if (!list_empty(&lane->waiters) && !list_empty(&lane->sharing.rides)) {
        collect(lane, &rides, true);
        rides.fresh = rides.count;
        if (!connection_is_needed(lane))
            collect(lane, &rides, false);
    }
    unsigned passed_over = 0;
    list_each_safe(link, &lane->waiters) {
        if (rides.count == 0 || passed_over == MAX_PASSED_OVER)
            break;
        struct client *client = CONTAINER_OF(link, struct exchange, waiter.link)->client;
        if (client->login != NULL || !board_any(&rides, client)) {
            passed_over++;
            rides.count = rides.fresh;
        }
    }
    list_each(link, &lane->sharing.rides)
        CONTAINER_OF(link, struct server, ride.link)->ride.fresh = false;
}
