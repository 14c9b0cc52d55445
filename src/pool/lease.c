#include "pool/lease.h"

#include <limits.h>
#include <sys/param.h>

#include "budget.h"

/* A waiter waits this long before the only connection changes sides for it. */
#define TURN MILLISECONDS(20)
/* A connection that has been idle for this long goes to whichever process has waiters. */
#define SPARE_AFTER MILLISECONDS(100)

void leases_begin(void)
{
    registry.is_leasing = true;
    for (struct pool *pool = registry.pools; pool != NULL; pool = pool->hh.next) {
        pool->lease =
            (struct lease){.tokens = pool_size_in_use(pool), .target = INT_MAX, .is_unreported = true};
    }
}

void leases_end(void)
{
    registry.is_leasing = false;
    registry.alone_since = clock_read();
    for (struct pool *pool = registry.pools; pool != NULL; pool = pool->hh.next) {
        pool->lease = (struct lease){0};
        pool_call_lanes(pool);
    }
}

static int count_spares(const struct pool *pool, uint64_t now)
{
    int count = 0;
    for (unsigned i = 0; i < worker_count; i++) {
        list_each(link, &pool->lanes[i].idle)
            count += clock_since(now, CONTAINER_OF(link, struct seat, link)->used_at) >= SPARE_AFTER;
    }
    return count;
}

static bool is_earlier(uint64_t since, uint64_t other)
{
    return since != 0 && (other == 0 || since < other);
}

/* With that of a still older process. */
static struct lease_demand whole_demand(const struct pool *pool, uint64_t now)
{
    const struct lease_demand *older = &pool->cession.demand;
    uint64_t since = pool_oldest_wait(pool);
    since = is_earlier(older->waiting_since, since) ? older->waiting_since : since;
    int ceded = pool->seats[SEAT_CEDED];
    return (struct lease_demand){
        .clients = pool->home->clients + older->clients,
        .busy = pool_size_in_use(pool) - count_spares(pool, now) - ceded + MIN(ceded, older->busy),
        /* A token held for waiters would keep PAUSE from finishing. */
        .waiting_since = database_closed_since(pool->key.database) == 0 ? since : 0,
    };
}

bool lease_report(struct pool *pool, uint64_t now, struct lease_report *report)
{
    struct lease *lease = &pool->lease;
    pthread_mutex_lock(&pool->lock);
    struct lease_demand demand = whole_demand(pool, now);
    int in_use = pool_size_in_use(pool), outside = pool->seats[SEAT_OUTSIDE] + pool->cession.outside;
    int tokens = MIN(lease->tokens, MAX(in_use, demand.waiting_since != 0 ? lease->target : 0));
    *report = (struct lease_report){.inside_change = tokens - (lease->is_unreported ? 0 : lease->tokens),
                                    .outside_change = outside - lease->outside,
                                    .demand = demand,
                                    .connections = in_use + outside};
    bool is_news = report->inside_change != 0 || report->outside_change != 0 ||
                   demand.clients != lease->demand.clients || demand.busy != lease->demand.busy ||
                   demand.waiting_since != lease->demand.waiting_since;
    *lease = (struct lease){tokens, lease->target, outside, demand};
    pthread_mutex_unlock(&pool->lock);
    return is_news;
}

void lease_amend(struct pool *pool, int granted, int target)
{
    pthread_mutex_lock(&pool->lock);
    pool->lease.tokens += granted;
    pool->lease.target = target;
    pthread_mutex_unlock(&pool->lock);
    pool_call_lanes(pool);
}

void lease_hand_over(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->lease.tokens--;
    pthread_mutex_unlock(&pool->lock);
}

void cession_update(struct pool *pool, const struct lease_report *report)
{
    pthread_mutex_lock(&pool->lock);
    pool->seats[SEAT_CEDED] += report->inside_change;
    pool->cession.outside += report->outside_change;
    pool->cession.demand = report->demand;
    pthread_mutex_unlock(&pool->lock);
    if (report->inside_change == 0 && report->outside_change == 0)
        return;
    budget_change(pool, report->inside_change + report->outside_change);
    pool_call_lanes(pool);
}

void cession_end(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    struct lease_report last = {-pool->seats[SEAT_CEDED], -pool->cession.outside};
    pool->cession.target = 0;
    pool->cession.is_owed = false;
    pthread_mutex_unlock(&pool->lock);
    cession_update(pool, &last);
    pool_call_lanes(pool);
}

void cession_take_back(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->seats[SEAT_CEDED]--;
    pool->seats[SEAT_LOGIN]++;
    pthread_mutex_unlock(&pool->lock);
}

/* By the number of clients, and at least one for each side. An only connection goes to the first waiter of
 * all, so nobody starves however many processes there are. */
static int fair_share(const struct pool *pool, int size, uint64_t now)
{
    const struct lease_demand *demand = &pool->cession.demand;
    int ours = pool->home->clients, theirs = demand->clients;
    if (size == INT_MAX || size == 0 || ours == 0)
        return size;
    if (size > 1) {
        int share = MAX(1, (int)((long long)size * theirs / (theirs + ours)));
        return demand->waiting_since != 0 ? share : MIN(share, demand->busy);
    }
    bool is_ceded = pool->seats[SEAT_CEDED] > 0;
    uint64_t with = is_ceded ? demand->waiting_since : pool_oldest_wait(pool),
             without = is_ceded ? pool_oldest_wait(pool) : demand->waiting_since;
    return is_ceded != (is_earlier(without, with) && clock_since(now, without) >= TURN);
}

/* The caller holds the lock, which this drops while it asks the budget. */
static bool try_to_cede(struct pool *pool, bool may_evict, uint64_t now)
{
    bool granted = false;
    if (!pool_is_full(pool) && now >= pool->ask_again_at) {
        pool->seats[SEAT_CEDED]++;
        pthread_mutex_unlock(&pool->lock);
        granted = budget_claim(pool, CLAIM_NEEDED, now);
        pthread_mutex_lock(&pool->lock);
        pool->seats[SEAT_CEDED] -= !granted;
        pool->ask_again_at = granted ? 0 : now + BUDGET_RETRY_PAUSE;
    }
    if (!granted && may_evict && pool->seats[SEAT_CLOSING] == 0 &&
        pool_size_in_use(pool) > pool->seats[SEAT_CEDED])
        pool->yield_until = now + TURN;
    return granted;
}

bool cession_review(struct pool *pool, uint64_t now, int *granted, int *target)
{
    struct cession *cession = &pool->cession;
    long long room = budget_room(pool);
    pthread_mutex_lock(&pool->lock);
    int size = cession->demand.clients > 0 ? pool_size_limit(pool) : 0, ceded = pool->seats[SEAT_CEDED];
    /* A process that is itself leasing may never get more than it has, so that is what it divides. */
    long long attainable =
        MIN(pool_size_in_use(pool) + room, registry.is_leasing ? pool->lease.tokens : INT_MAX);
    int fair = fair_share(pool, (int)MIN(size, MAX(1, attainable)), now);
    *target = pool->waiting == 0 ? size : fair;
    /* Another pool needs room under a shared limit, and we have no connection of our own to give. */
    if (now < pool->yield_until && ceded > 0 && ceded == pool_size_in_use(pool)) {
        *target = MIN(*target, ceded - 1);
        pool->yield_until = ceded == 1 ? pool->yield_until : 0;
    }
    bool is_wanted = cession->demand.waiting_since != 0 && ceded < *target;
    bool is_owed = is_wanted && (ceded < fair || count_spares(pool, now) > 0), was_owed = cession->is_owed;
    *granted = is_wanted && try_to_cede(pool, is_owed, now);
    cession->is_owed = is_owed && !*granted;
    bool is_news = *granted || *target + 1LL != cession->target;
    cession->target = *target + 1LL;
    pthread_mutex_unlock(&pool->lock);
    if (is_owed || was_owed)
        pool_call_lanes(pool);
    return is_news;
}
