#include "pool/lease.h"

#include <limits.h>
#include <sys/param.h>

#include "budget.h"

/* How long each process has a connection that both need and that is the only one. */
#define TURN MILLISECONDS(50)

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

bool lease_report(struct pool *pool, struct lease_report *report)
{
    struct lease *lease = &pool->lease;
    pthread_mutex_lock(&pool->lock);
    *report = (struct lease_report){.clients = pool->home->clients + pool->cession.clients,
                                    .waiting = pool->waiting + pool->cession.waiting};
    /* A token held for waiters would keep PAUSE from finishing. */
    if (database_closed_since(pool->key.database) != 0)
        report->waiting = 0;
    int needed = MAX(pool_size_in_use(pool), report->waiting > 0 ? MIN(lease->tokens, lease->target) : 0);
    int tokens = MIN(lease->tokens, needed), outside = pool->seats[SEAT_OUTSIDE] + pool->cession.outside;
    report->inside_change = tokens - (lease->is_unreported ? 0 : lease->tokens);
    report->outside_change = outside - lease->outside;
    report->connections = pool_size_in_use(pool) + outside;
    bool is_news = report->inside_change != 0 || report->outside_change != 0 ||
                   report->clients != lease->clients || (report->waiting > 0) != lease->has_waiters;
    *lease = (struct lease){tokens, lease->target, outside, report->clients, report->waiting > 0};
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
    pool->cession.clients = report->clients;
    pool->cession.waiting = report->waiting;
    pthread_mutex_unlock(&pool->lock);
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
}

void cession_take_back(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->seats[SEAT_CEDED]--;
    pool->seats[SEAT_LOGIN]++;
    pthread_mutex_unlock(&pool->lock);
}

/* By the number of clients, and at least one for each side if there are two. */
static int fair_share(struct pool *pool, int size, uint64_t now)
{
    struct cession *cession = &pool->cession;
    int ours = pool->home->clients, theirs = cession->clients, ceded = pool->seats[SEAT_CEDED];
    if (size > 1 || ours == 0)
        return MAX(MIN(size, 1), MIN((int)((long long)size * theirs / (theirs + ours)), size - (ours > 0)));
    bool other_waits = ceded > 0 ? pool->waiting > 0 : cession->waiting > 0;
    if (ceded != cession->last_ceded)
        cession->changed_at = now;
    cession->last_ceded = ceded;
    return MIN(size, (ceded > 0) != (other_waits && clock_since(now, cession->changed_at) >= TURN));
}

/* The caller holds the lock, which this drops while it asks the budget. */
static bool try_to_cede(struct pool *pool, bool may_evict, uint64_t now)
{
    bool granted = false;
    if (!pool_is_full(pool)) {
        pool->seats[SEAT_CEDED]++;
        pthread_mutex_unlock(&pool->lock);
        granted = budget_claim(pool, CLAIM_NEEDED, now);
        pthread_mutex_lock(&pool->lock);
        pool->seats[SEAT_CEDED] -= !granted;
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
    int size = pool_size_limit(pool), ceded = pool->seats[SEAT_CEDED];
    int attainable = (int)MIN(size, MAX(1, pool_size_in_use(pool) + room));
    int fair = cession->clients == 0   ? 0
               : attainable == INT_MAX ? INT_MAX
                                       : fair_share(pool, attainable, now);
    *target = cession->clients > 0 && pool->waiting == 0 ? size : fair;
    /* Another pool needs room under a shared limit, and we have no connection of our own to give. */
    if (now < pool->yield_until && ceded > 0 && ceded == pool_size_in_use(pool)) {
        *target = MIN(*target, ceded - 1);
        pool->yield_until = ceded == 1 ? pool->yield_until : 0;
    }
    bool is_wanted = cession->waiting > 0 && ceded < *target, is_owed = is_wanted && ceded < fair;
    *granted = is_wanted && try_to_cede(pool, is_owed, now);
    cession->is_owed = is_owed && !*granted;
    bool is_news = *granted || *target + 1LL != cession->target;
    cession->target = *target + 1LL;
    pthread_mutex_unlock(&pool->lock);
    if (is_owed)
        pool_call_lanes(pool);
    return is_news;
}
