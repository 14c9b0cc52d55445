#include "sweep.h"

#include <stdlib.h>

#include "caching/caching.h"
#include "cancel/cancel.h"
#include "listening/hub.h"
#include "login/login.h"
#include "proxy/holders.h"
#include "query/dispatch.h"
#include "query/link.h"
#include "query/overload.h"
#include "routing/route.h"
#include "servers/roles.h"
#include "servers/server_login.h"
#include "sharing/ride.h"
#include "upkeep.h"
#include "wire/writer.h"

#define SWEEP_INTERVAL MILLISECONDS(100)
/* A login waits this long for a server to try its parameters on, and is then admitted without. */
#define LOGIN_PATIENCE MILLISECONDS(250)
/* State that nothing could see, such as a lock taken by a C function, does not outlast this. */
#define DIRTY_IDLE_LIMIT SECONDS(1)

/* So that requests never wait long behind the sweep. */
enum {
    CONNECTIONS_PER_TURN = 512
};

static _Thread_local struct {
    struct alarm alarm;
    uint32_t next_server;
    uint32_t next_client;
    unsigned configurations_seen;
    bool clients_due;
} sweep;

static void time_out(struct client *client, enum timeout timeout)
{
    static const struct error errors[TIMEOUTS] = {
        [TIMEOUT_QUERY] = {SQLSTATE_QUERY_CANCELED, "query timeout"},
        [TIMEOUT_IDLE_TRANSACTION] = {SQLSTATE_IDLE_IN_TRANSACTION_TIMEOUT, "idle transaction timeout"},
        [TIMEOUT_TRANSACTION] = {SQLSTATE_TRANSACTION_TIMEOUT, "transaction timeout"},
        [TIMEOUT_CLIENT_IDLE] = {SQLSTATE_IDLE_SESSION_TIMEOUT, "client_idle_timeout"},
    };
    meter_timeout(client->lane, timeout);
    client_fail(client, &errors[timeout]);
}

/* Waiting clients */

static void sweep_waiter(struct client *client, uint64_t now)
{
    struct exchange *exchange = client->exchange;
    if (overload_time_out(client, now))
        return;
    if (client->login != NULL) {
        if (clock_since(now, exchange->waiter.since) >= LOGIN_PATIENCE)
            login_greet_unchecked(client);
    } else if (!exchange->wait_noticed &&
               clock_expired(now, exchange->waiter.since, configured()->query_wait_notify) &&
               database_closed_since(client_database(client)) == 0) {
        exchange->wait_noticed = true;
        put_error(client_output(client), "NOTICE",
                  &(struct error){
                      .code = SQLSTATE_SUCCESS,
                      .message = "No server connection available in postgres backend, client being queued"});
    }
}

static void sweep_queues(uint64_t now)
{
    list_each_safe(link, lanes_with_waiters()) {
        struct lane *lane = CONTAINER_OF(link, struct lane, waiting_link);
        list_each_safe(place, &lane->waiters) {
            const struct waiter *waiter = CONTAINER_OF(place, struct waiter, link);
            if (clock_since(now, waiter->since) < SWEEP_INTERVAL / 2)
                break;
            sweep_waiter(waiting_client(waiter), now);
        }
        if (list_empty(&lane->waiters))
            list_remove(link);
        else
            lane_attend_soon(lane);
    }
}

/* Servers */

static void sweep_transaction(struct server *server, uint64_t now)
{
    struct client *client = server->client;
    const struct exchange *exchange = client->exchange;
    const struct pool_limits *limits = &server_pool(server)->limits;
    bool running = exchange->query_started_at != 0;
    uint64_t idle_since = exchange->ready_at > server->assigned_at ? exchange->ready_at : server->assigned_at;
    if (running && (server->replies.count > 0 || client_awaits_replica(client)) &&
        clock_expired(now,
                      client->request_at > exchange->query_started_at ? client->request_at
                                                                      : exchange->query_started_at,
                      limits->query_timeout))
        time_out(client, TIMEOUT_QUERY);
    else if (!running && server->replies.status != 'I' &&
             clock_expired(now, idle_since, limits->idle_transaction_timeout))
        time_out(client, TIMEOUT_IDLE_TRANSACTION);
    else if (clock_expired(now, exchange->started_at, limits->transaction_timeout))
        time_out(client, TIMEOUT_TRANSACTION);
}

static void sweep_rider(struct client *client)
{
    const struct pool_limits *limits = &client->lane->pool->limits;
    if (clock_expired(worker_now(), client->exchange->query_started_at, limits->query_timeout))
        time_out(client, TIMEOUT_QUERY);
    else if (clock_expired(worker_now(), client->exchange->started_at, limits->transaction_timeout))
        time_out(client, TIMEOUT_TRANSACTION);
}

static void fail_pinned(struct server *server, const char *code, const char *message)
{
    struct buffer detail = {0};
    buffer_printf(&detail, "The session held its server connection because of: ");
    pins_describe(&detail, server->pins);
    buffer_printf(&detail, ".");
    client_fail(server->client,
                &(struct error){.code = code, .message = message, .detail = buffer_string(&detail)});
    buffer_free(&detail);
}

static void sweep_pin(struct server *server, uint64_t now)
{
    bool evict;
    if (seat_grace_is_over(&server->seat, now)) {
        fail_pinned(server, SQLSTATE_ADMIN_SHUTDOWN, "terminating connection due to administrator command");
    } else if (seat_pin_blocks(&server->seat, now, &evict) && evict) {
        meter_timeout(server->seat.lane, TIMEOUT_PIN_IDLE);
        fail_pinned(
            server, SQLSTATE_TOO_MANY_CONNECTIONS,
            "terminating idle connection: its temporary objects or cursors pin a server connection that "
            "other clients are waiting for");
    } else if (!server->pin_logged && !server->seat.pin_is_evictable &&
               seat_pin_blocks(&server->seat, now, &evict)) {
        struct buffer reasons = {0};
        pins_describe(&reasons, server->pins);
        client_log(server->client, LEVEL_WARNING,
                   "pins backend %u (%s) while other clients wait for the pool", server->pid,
                   buffer_string(&reasons));
        buffer_free(&reasons);
        server->pin_logged = true;
    }
}

static void sweep_idle_server(struct server *server, uint64_t now)
{
    struct pool_step step = seat_sweep(&server->seat, now);
    if (step.kind != STEP_NONE)
        dispatch_step(server->seat.lane, &step);
    else if (server->backend.dirty && clock_since(now, server->seat.used_at) >= DIRTY_IDLE_LIMIT)
        upkeep_scrub(server);
    else if (server_pool(server)->host != NULL || writes_are_tracked)
        upkeep_refresh(server); /* the traffic may all go to replicas, or to the cache */
}

static void sweep_server(struct server *server, uint64_t now)
{
    const struct client *client = server->client;
    uint64_t limit = configured()->server_connect_timeout;
    holders_sweep(server, now);
    if (roles_cut_if_due(server))
        return;
    if (server->login != NULL) {
        if (clock_expired(now, server->seat.opened_at, limit)) {
            meter_timeout(server->seat.lane, TIMEOUT_SERVER_CONNECT);
            server_login_fail(
                server, NULL,
                &(struct error){.code = SQLSTATE_CONNECTION_FAILURE, .message = "connect timeout"});
        }
    } else if (server->errand != NULL) {
        if (clock_expired(now, server->errand_started_at, limit))
            server_close(server, "server does not answer");
    } else if (server_has_ride(server)) {
        ride_each_rider(server, sweep_rider);
    } else if (client == NULL) {
        if (server->seat.state == SEAT_IDLE)
            sweep_idle_server(server, now);
    } else if (client->state == CLIENT_MOVING) {
        return;
    } else if (client->state == CLIENT_TUNNEL) {
        if (seat_is_obsolete(&server->seat))
            client_fail_with(server->client, SQLSTATE_ADMIN_SHUTDOWN, "database configuration changed");
    } else if (client->state == CLIENT_ACTIVE) {
        sweep_transaction(server, now);
    } else if (server->pins != 0) {
        sweep_pin(server, now);
    } else if (server->in_session) {
        link_close_if_obsolete(server);
    }
}

/* Clients */

static void sweep_client(struct client *client, uint64_t now)
{
    if (client->lane == NULL)
        return;
    bool holds_session = client->server != NULL && client->server->in_session;
    if (client_database(client)->entry == NULL)
        client_fail_with(client, SQLSTATE_DATABASE_DROPPED, "database removed");
    else if (client->state == CLIENT_IDLE && !holds_session && client->exchange == NULL &&
             clock_expired(now, client->active_at, client->user->client_idle_timeout))
        time_out(client, TIMEOUT_CLIENT_IDLE);
}

static void begin_round(uint64_t now)
{
    logins_sweep(now);
    passthrough_serve_queue();
    sweep_queues(now);
    route_sweep(now);
    if (worker_index == 0)
        hubs_sweep(now);
    if (worker_index == 0 && writes_are_tracked)
        caching_sweep(now);
    /* A cluster that a reload has removed wakes nobody. */
    if (sweep.configurations_seen != registry.configurations)
        route_wake_all();
    /* Idle clients cost nothing unless a timeout or a reload concerns them. */
    sweep.clients_due = registry.has_idle_timeouts || sweep.configurations_seen != registry.configurations;
    sweep.configurations_seen = registry.configurations;
}

static void on_alarm(struct alarm *alarm)
{
    uint64_t now = worker_now();
    if (sweep.next_server == 0 && sweep.next_client == 0)
        begin_round(now);
    for (int i = 0; i < CONNECTIONS_PER_TURN; i++) {
        struct server *server = roster_next(&server_rosters[worker_index], &sweep.next_server);
        struct client *client = server || !sweep.clients_due
                                    ? NULL
                                    : roster_next(&client_rosters[worker_index], &sweep.next_client);
        if (server != NULL) {
            sweep_server(server, now);
        } else if (client != NULL) {
            sweep_client(client, now);
        } else {
            sweep.next_server = sweep.next_client = 0;
            alarm_set(alarm, now + SWEEP_INTERVAL);
            return;
        }
    }
    alarm_set(alarm, now);
}

void sweep_start(void)
{
    alarm_init(&sweep.alarm, on_alarm);
    alarm_set(&sweep.alarm, worker_now() + SWEEP_INTERVAL);
}
