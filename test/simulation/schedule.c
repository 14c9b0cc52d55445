#include "schedule.h"

#include <stdio.h>

#include "backend.h"
#include "client.h"
#include "pool/pool.h"
#include "proxy/proxy.h"
#include "proxy/server.h"

#define OPERATOR_INTERVAL MILLISECONDS(10)
/* Well below a stall, so whoever stays behind one is found out. */
#define PATIENCE_BEHIND_A_STALL MILLISECONDS(150)
#define PATIENCE SECONDS(3)

static struct plan plan;
static struct alarm operator_alarm;

static void make_plan(void)
{
    static const size_t capacities[] = {1024, 8192, 65536};
    plan.pool_size = (unsigned)between(1, 4);
    plan.clients = (unsigned)between(4 * plan.pool_size, MAX_CLIENTS);
    plan.requests = (unsigned)between(150, 450);
    plan.non_reads = one_in(2) ? 8 : 40;
    plan.mixed_settings = one_in(2);
    plan.troubles = (unsigned)between(0, EVERY_TROUBLE);
    plan.patience = PATIENCE;
    /* Tight bounds hold only where nothing else may rightly hold a client up. */
    if (one_in(8)) {
        plan.troubles = 0;
        plan.lone_writer = one_in(2);
        plan.mixed_settings &= !plan.lone_writer;
        plan.requests *= plan.lone_writer ? 4 : 1;
        plan.most_overtaken = 6 * plan.clients + 60;
    } else if (plan.pool_size > 1 && one_in(5)) {
        plan.troubles = STALLS | (plan.troubles & (CANCELS | ERRORS));
        plan.patience = PATIENCE_BEHIND_A_STALL;
    }
    snprintf(plan.database, sizeof plan.database, "pool%u", plan.pool_size % 10);
    backends_limit(plan.pool_size);
    size_t capacity = capacities[between(0, COUNT_OF(capacities) - 1)];
    sockets_configure(capacity, between(10, 300));
    workers_start((unsigned)between(1, 3));
    trace("pool of %u, %u clients, %u workers, buffers of %zu bytes, troubles %#x", plan.pool_size,
          plan.clients, worker_count, capacity, plan.troubles);
}

/* The operator */

static void set_paused(struct database *database, bool paused)
{
    trace(paused ? "PAUSE" : "RESUME");
    database->paused_at = paused ? world_now : 0;
    for (struct pool *pool = registry.pools; pool != NULL; pool = pool->hh.next)
        pool_call_lanes(pool);
}

static bool happens(enum trouble trouble, unsigned rarity)
{
    return (plan.troubles & trouble) && one_in(rarity);
}

/* After a write that the catalog does not yet cover, a client keeps its connection in case it asks for
 * lastval(). */
static bool some_connection_is_held(void)
{
    for (unsigned worker = 0; worker < worker_count; worker++) {
        const struct server *server;
        for (uint32_t cursor = 0; (server = roster_next(&server_rosters[worker], &cursor)) != NULL;) {
            if (server->hold_until > world_now)
                return true;
        }
    }
    return false;
}

static void operate(struct alarm *alarm)
{
    static unsigned tag_seen;
    struct database *database = registry_database(plan.database);
    worker_index = worker_count;
    world_wake(alarm, world_now + between(1, OPERATOR_INTERVAL));
    if ((plan.patience < PATIENCE || plan.most_overtaken > 0) && some_connection_is_held())
        clients_excuse_waits();
    clients_require_progress();
    if (database->paused_at != 0 && database->servers == 0) {
        ledger.sightings[SAW_PAUSE]++;
        set_paused(database, false);
    }
    /* Trouble keeps pace with the requests, so that it cannot itself starve them. */
    if (tag_seen == ledger.last_tag)
        return;
    tag_seen = ledger.last_tag;
    if (happens(KILLS, 6))
        backends_kill_one(one_in(3));
    if (happens(PAUSES, 16) && database->paused_at == 0)
        set_paused(database, true);
    if (happens(RECONNECTS, 16)) {
        trace("RECONNECT");
        database_reconnect(database);
    }
}

/* The end */

static void require_quiet(struct pool *pool)
{
    require(client_count == 0 && pool->clients == 0 && pool->waiting == 0, "the pooler still counts clients");
    require(pool->cancels == 0 && pool->holds == 0, "a cancel or a catalog refresh has not ended");
    require(pool_size_in_use(pool) == pool->seats[SEAT_IDLE], "a server connection is not idle");
    for (unsigned i = 0; i < worker_count; i++)
        require(pool->lanes[i].sharing.followers == 0, "a ride has not ended");
    backends_require_idle();
}

static void stop(struct pool *pool)
{
    workers_halt(proxy_stop);
    world_run_for(MILLISECONDS(500));
    require(pool_size_in_use(pool) == 0 && pool->key.database->servers == 0, "a seat is still taken");
    require(sockets_open() == 0, "%u sockets are still open", sockets_open());
    /* What only the pool points to is then a leak that the sanitizer can see. */
    registry_collect(world_now + SECONDS(3600));
    require(registry.pools == NULL, "the pool cannot be collected");
}

static void add_up(const struct pool *pool, struct tally *tally)
{
    tally->requests += ledger.last_tag;
    for (int i = 0; i < SIGHTINGS; i++)
        tally->sightings[i] += ledger.sightings[i];
    for (unsigned worker = 0; worker < worker_count; worker++) {
        for (int i = 0; i < SHARING_EVENTS; i++)
            tally->events[i] += pool->lanes[worker].sharing.events[i];
    }
}

void schedule_run(const struct config *config, uint64_t seed, bool traces, struct tally *tally)
{
    world_begin(seed, traces);
    make_plan();
    proxy_prepare(NULL);
    registry_configure(config);
    proxy_start();
    clients_start(&plan);
    alarm_init(&operator_alarm, operate);
    world_wake(&operator_alarm, world_now);
    while (!clients_are_done())
        world_step();
    alarm_clear(&operator_alarm);

    /* Long enough for a stall, and for the grace that a departed client's work gets. */
    world_run_for(SECONDS(2));
    struct pool *pool = registry.pools;
    require_quiet(pool);
    ledger_audit();
    add_up(pool, tally);
    stop(pool);
}
