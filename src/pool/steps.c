/* What a lane should do next. Everything follows from the pool's present state, so a lane may be asked at
 * any time and no event can be missed. */
#include <stdlib.h>
#include <sys/param.h>

#include "budget.h"
#include "internal.h"
#include "sizing/throttle.h"

/* A login waits this long for a server that cannot be reached, which covers a restart. */
#define PATIENCE_WITH_FAILURE SECONDS(5)
/* And this long for a connection that the pooler is itself using, before another is opened. */
#define PATIENCE_WITH_ERRANDS MILLISECONDS(100)
#define PROMOTION_CHECK_INTERVAL SECONDS(1)
/* A connection used this recently is replaced when it expires. */
#define RECENT_USE SECONDS(10)
/* Moving a connection costs more than a query, so in a long queue a lane's own waiter may go before one
 * that came this much earlier on another worker. */
#define ORDER_TOLERANCE MILLISECONDS(2)

enum {
    LONG_QUEUE = 32,
    MAX_PARALLEL_LOGINS = 4,
};

const char handed_over[] = "handed over to the new process";

static struct pool_step with_seat(int kind, struct seat *seat, const char *reason)
{
    seat_enter_locked(seat, kind == STEP_ASSIGN  ? SEAT_ACTIVE
                            : kind == STEP_CLOSE ? SEAT_CLOSING
                                                 : SEAT_TESTED);
    return (struct pool_step){.kind = kind, .seat = seat, .reason = reason};
}

/* Up to a tenth of the lifetime goes to jitter. */
static bool is_expired(const struct seat *seat, uint64_t now)
{
    uint64_t lifetime = seat->lane->pool->limits.server_lifetime;
    if (lifetime == 0)
        return seat->served;
    return clock_since(now, seat->opened_at) >= lifetime - lifetime / 10 / UINT16_MAX * seat->jitter &&
           (seat->served || seat->lane->pool->waiting == 0);
}

/* Another worker may be about to close one. */
static int size_to_remain(const struct pool *pool)
{
    return pool_size_in_use(pool) - pool->seats[SEAT_CLOSING];
}

static bool is_oversized(const struct pool *pool)
{
    const struct pool_limits *limits = &pool->limits;
    return limits->pool_size > 0 && size_to_remain(pool) - limits->reserve_pool_size > limits->pool_size;
}

static bool is_over_budget(const struct pool *pool)
{
    return pool->host != NULL && pool->host->connections - pool->seats[SEAT_CLOSING] > pool->host->allowance;
}

/* A password that the pool has only learnt may have been changed since, and its clients must not lose their
 * last connection over that. So that one stays until another has been opened. */
static bool is_last_foothold(const struct pool *pool)
{
    return pool->secret.text != NULL && pool->clients > 0 &&
           (size_to_remain(pool) - pool->seats[SEAT_LOGIN] <= 1 || pool->failure.definite);
}

static bool must_outlive_lifetime(struct pool *pool)
{
    if (!is_last_foothold(pool) || pool->limits.server_lifetime == 0 || pool->limits.pool_size == 1)
        return false;
    if (pool->seats[SEAT_LOGIN] == 0 && pool->spares_wanted == 0) {
        pool->spares_wanted = 1;
        worker_post(0, &pool->lanes[0].called);
    }
    return true;
}

static const char *reason_to_retire(const struct seat *seat, uint64_t now)
{
    struct pool *pool = seat->lane->pool;
    if (pool->key.database->entry == NULL)
        return "database removed";
    if (database_closed_since(pool->key.database) != 0)
        return "pause mode";
    if (seat_is_obsolete(seat))
        return seat->used_at == now ? "close_needed" : "database configuration changed";
    if (registry.is_leasing && size_to_remain(pool) > pool->lease.target)
        return handed_over;
    if (is_oversized(pool) || throttle_has_surplus(pool, size_to_remain(pool)) || is_over_budget(pool))
        return "too many servers in the pool";
    if (now < pool->yield_until && seat->served)
        return "evicted";
    return is_expired(seat, now) && !must_outlive_lifetime(pool) ? "server lifetime over" : NULL;
}

static struct pool_step retire(struct seat *seat, const char *reason, uint64_t now)
{
    struct pool *pool = seat->lane->pool;
    if (now < pool->yield_until)
        pool->yield_until = 0;
    else if (is_expired(seat, now) && seat->served &&
             clock_since(now, seat->used_at) < MIN(RECENT_USE, pool->limits.server_lifetime / 10))
        pool->spares_wanted++;
    return with_seat(STEP_CLOSE, seat, reason);
}

bool seat_is_wanted_back(struct seat *seat, uint64_t now)
{
    pthread_mutex_lock(&seat->lane->pool->lock);
    bool wanted = reason_to_retire(seat, now) != NULL;
    pthread_mutex_unlock(&seat->lane->pool->lock);
    return wanted;
}

bool seat_needs_check(const struct seat *seat, uint64_t now)
{
    uint64_t delay = configured()->server_check_delay;
    return (delay == 0 ? !seat->checked : clock_since(now, seat->heard_at) >= delay) &&
           config_check_query(registry.config) != NULL;
}

/* The first waiter for whom no connection is on its way. */
static const struct waiter *first_unserved(const struct lane *lane)
{
    if (lane->waiting <= lane->moving_in)
        return NULL;
    const struct list *link = lane->waiters.next;
    for (int i = 0; i < lane->moving_in; i++)
        link = link->next;
    return CONTAINER_OF(link, struct waiter, link);
}

static struct lane *neediest_lane(struct lane *own)
{
    struct pool *pool = own->pool;
    const struct waiter *first = list_first(&own->waiters, struct waiter, link);
    struct lane *neediest = first ? own : NULL;
    uint64_t earliest =
        first ? first->since - (pool->waiting >= LONG_QUEUE ? ORDER_TOLERANCE : 0) : UINT64_MAX;
    for (unsigned i = 0; i < worker_count && pool->waiting > own->waiting; i++) {
        const struct waiter *waiter = i == own->worker ? NULL : first_unserved(&pool->lanes[i]);
        if (waiter != NULL && waiter->since < earliest) {
            earliest = waiter->since;
            neediest = &pool->lanes[i];
        }
    }
    return neediest;
}

static struct seat *next_idle_seat(struct lane *lane)
{
    const struct waiter *first = list_first(&lane->waiters, struct waiter, link);
    for (struct list *link = lane->idle.next; first != NULL && first->preferred != 0 && link != &lane->idle;
         link = link->next) {
        if (CONTAINER_OF(link, struct seat, link)->id == first->preferred)
            return CONTAINER_OF(link, struct seat, link);
    }
    return CONTAINER_OF(configured()->server_round_robin ? lane->idle.next : lane->idle.previous, struct seat,
                        link);
}

static struct pool_step use_idle_seat(struct lane *lane, uint64_t now)
{
    if (list_empty(&lane->idle))
        return (struct pool_step){0};
    struct seat *seat = next_idle_seat(lane);
    const char *reason = reason_to_retire(seat, now);
    if (reason != NULL)
        return retire(seat, reason, now);

    struct lane *neediest = neediest_lane(lane);
    int room = neediest ? throttle_room(lane->pool, now) : 0;
    if (room == 0)
        return (struct pool_step){0};
    if (neediest != lane) {
        seat_enter_locked(seat, SEAT_MOVING);
        seat->lane = neediest;
        neediest->moving_in++;
        return (struct pool_step){.kind = STEP_MOVE, .seat = seat};
    }
    if (seat_needs_check(seat, now))
        return with_seat(STEP_CHECK, seat, NULL);
    struct pool_step step = with_seat(STEP_ASSIGN, seat, NULL);
    seat->is_awaited = false;
    step.waiter = CONTAINER_OF(lane->waiters.next, struct waiter, link);
    seat->serves_login = step.waiter->is_login;
    dequeue_locked(lane, step.waiter);
    const struct pool *pool = lane->pool;
    step.crowded = pool->waiting + (int)lane->sharing.followers > MIN(pool->seats[SEAT_IDLE], room - 1) &&
                   (pool_is_full(pool) || room - 1 <= pool->seats[SEAT_IDLE] || pool->ask_again_at != 0 ||
                    pool->failure.error != NULL);
    return step;
}

static struct pool_step fail(struct lane *lane, struct list *link, const struct error *error)
{
    struct waiter *waiter = CONTAINER_OF(link, struct waiter, link);
    dequeue_locked(lane, waiter);
    return (struct pool_step){.kind = STEP_FAIL, .waiter = waiter, .error = error_copy(error)};
}

static struct pool_step fail_from_memory(struct lane *lane, struct list *link)
{
    const struct pool_failure *failure = &lane->pool->failure;
    if (failure->definite)
        return fail(lane, link, failure->error);
    char *message = xasprintf("server login has been failing, cached error: %s (server_login_retry)",
                              failure->error->message);
    struct pool_step step =
        fail(lane, link, &(struct error){.code = failure->error->code, .message = message});
    free(message);
    return step;
}

static struct pool_step refuse_waiter(struct lane *lane, uint64_t now)
{
    const struct pool *pool = lane->pool;
    const struct pool_failure *failure = &pool->failure;
    struct list *first = lane->waiters.next, *last = lane->waiters.previous;
    if (registry.shutdown == SHUTDOWN_WAIT_FOR_SERVERS)
        return fail(lane, first,
                    &(struct error){.code = SQLSTATE_ADMIN_SHUTDOWN, .message = "server shutting down"});
    /* The primary can serve them instead. */
    if (pool->replica != NULL &&
        (pool->has_no_host || now < pool->shunned_until || pool->host->allowance == 0))
        return fail(
            lane, first,
            &(struct error){.code = SQLSTATE_CONNECTION_FAILURE, .message = "replica is out of service"});
    /* Where a monitor looks for a primary, the wait is worth it. */
    bool awaits_primary = pool->key.database->cluster != NULL && pool->key.database->cluster->follows_roles &&
                          !failure->definite;
    if (failure->error == NULL || awaits_primary || pool_size_in_use(pool) > pool->seats[SEAT_LOGIN] ||
        database_closed_since(pool->key.database) != 0)
        return (struct pool_step){0};

    const struct waiter *earliest = CONTAINER_OF(first, struct waiter, link),
                        *latest = CONTAINER_OF(last, struct waiter, link);
    bool is_lasting = failure->definite || clock_since(now, failure->first_at) >= PATIENCE_WITH_FAILURE;
    if ((failure->definite || (is_lasting && earliest->is_login)) && earliest->since <= failure->last_at)
        return fail(lane, first, failure->error);
    if (now < failure->retry_at && latest->since > failure->last_at && (is_lasting || !latest->is_login))
        return fail_from_memory(lane, last);
    return (struct pool_step){0};
}

static bool is_short_of_connections(const struct pool *pool, uint64_t now)
{
    int coming = pool->seats[SEAT_IDLE] + pool->seats[SEAT_LOGIN] + pool->seats[SEAT_MOVING];
    if (pool->waiting <= coming ||
        throttle_room(pool, now) <= pool->seats[SEAT_IDLE] + pool->seats[SEAT_LOGIN])
        return false;
    return pool->waiting > coming + pool->seats[SEAT_TESTED] ||
           clock_since(now, pool_oldest_wait(pool)) >= PATIENCE_WITH_ERRANDS;
}

static bool may_use_reserve(const struct pool *pool, uint64_t now)
{
    return pool->waiting > 0 && !registry.is_leasing &&
           pool_size_in_use(pool) - pool->limits.pool_size < pool->limits.reserve_pool_size &&
           clock_expired(now, pool_oldest_wait(pool), configured()->reserve_pool_timeout);
}

static bool may_try_login(const struct pool *pool, uint64_t now)
{
    return pool->key.database->entry != NULL && !pool->has_no_host &&
           database_closed_since(pool->key.database) == 0 && !pool->cession.is_owed &&
           now >= pool->failure.retry_at && now >= pool->ask_again_at &&
           pool->seats[SEAT_LOGIN] < (pool->failure.error ? 1 : MAX_PARALLEL_LOGINS);
}

/* Drops the lock while it asks the budget. */
static struct pool_step grow(struct lane *lane, uint64_t now)
{
    struct pool *pool = lane->pool;
    bool from_reserve = pool_is_full(pool);
    if (from_reserve && !may_use_reserve(pool, now))
        return (struct pool_step){0};
    bool needed = lane->waiting > 0 && is_short_of_connections(pool, now);
    if (!(needed || (pool->spares_wanted > 0 && !from_reserve)) || !may_try_login(pool, now))
        return (struct pool_step){0};

    pool->seats[SEAT_LOGIN]++;
    pool->spares_wanted -= pool->spares_wanted > 0;
    pthread_mutex_unlock(&pool->lock);
    bool granted = budget_claim(pool, needed ? CLAIM_NEEDED : CLAIM_SPARE, now);

    pthread_mutex_lock(&pool->lock);
    pool->ask_again_at = !granted && needed ? now + BUDGET_RETRY_PAUSE : 0;
    if (!granted) {
        pool->seats[SEAT_LOGIN]--;
        pool->spares_wanted = 0;
    }
    return (struct pool_step){.kind = granted ? STEP_OPEN : STEP_NONE, .from_reserve = from_reserve};
}

/* Idle connections elsewhere move only when their own worker sends them. */
static void call_idle_lanes(const struct lane *own, uint64_t now)
{
    struct pool *pool = own->pool;
    int wanted = own->waiting - own->moving_in;
    wanted = wanted > 0 ? MIN(wanted, throttle_room(pool, now)) : 0;
    for (unsigned i = 0; i < worker_count && wanted > 0 && pool->seats[SEAT_IDLE] > 0; i++) {
        if (!list_empty(&pool->lanes[i].idle)) {
            worker_post(i, &pool->lanes[i].called);
            wanted--;
        }
    }
}

struct pool_step pool_next_step(struct lane *lane, uint64_t now)
{
    struct pool *pool = lane->pool;
    pthread_mutex_lock(&pool->lock);
    struct pool_step step = use_idle_seat(lane, now);
    if (step.kind == STEP_NONE && lane->waiting > 0)
        step = refuse_waiter(lane, now);
    if (step.kind == STEP_NONE && (lane->waiting > 0 || pool->spares_wanted > 0))
        step = grow(lane, now);
    if (step.kind == STEP_NONE)
        call_idle_lanes(lane, now);
    pthread_mutex_unlock(&pool->lock);
    return step;
}

/* The waiters that need no client to give a connection back. */
static long long servable_waiters(const struct pool *pool)
{
    long long coming = pool->seats[SEAT_IDLE] + pool->seats[SEAT_LOGIN] + pool->seats[SEAT_MOVING] +
                       pool->seats[SEAT_TESTED];
    bool can_grow = !pool_is_full(pool) && pool->ask_again_at == 0 && pool->failure.error == NULL &&
                    !pool->has_no_host && database_closed_since(pool->key.database) == 0;
    return can_grow ? coming + pool_size_limit(pool) - pool_size_in_use(pool) : coming;
}

static struct waiter *last_waiter(const struct lane *lane)
{
    return lane->waiting > 0 ? CONTAINER_OF(lane->waiters.previous, struct waiter, link) : NULL;
}

struct waiter *pool_excess_waiter(struct lane *lane)
{
    struct pool *pool = lane->pool;
    if (pool->limits.max_wait_queue == 0 || list_empty(&lane->waiters))
        return NULL;
    pthread_mutex_lock(&pool->lock);
    struct waiter *excess =
        pool->waiting - servable_waiters(pool) > pool->limits.max_wait_queue ? last_waiter(lane) : NULL;
    for (unsigned i = 0; excess != NULL && i < worker_count; i++) {
        const struct waiter *other = last_waiter(&pool->lanes[i]);
        if (other != NULL && other->since > excess->since) {
            worker_post(i, &pool->lanes[i].called);
            excess = NULL;
        }
    }
    pthread_mutex_unlock(&pool->lock);
    return excess;
}

struct pool_step seat_sweep(struct seat *seat, uint64_t now)
{
    struct pool *pool = seat->lane->pool;
    struct pool_step step = {0};
    pthread_mutex_lock(&pool->lock);
    const char *reason = reason_to_retire(seat, now);
    if (reason != NULL)
        step = retire(seat, reason, now);
    else if (clock_expired(now, seat->used_at, configured()->server_idle_timeout) &&
             size_to_remain(pool) > pool->limits.min_pool_size &&
             (size_to_remain(pool) > 1 || !is_last_foothold(pool)))
        step = with_seat(STEP_CLOSE, seat, "server idle timeout");
    else if ((configured()->server_check_delay > 0 && seat_needs_check(seat, now)) ||
             (seat->is_standby && clock_since(now, seat->heard_at) >= PROMOTION_CHECK_INTERVAL))
        step = with_seat(STEP_CHECK, seat, NULL);
    pthread_mutex_unlock(&pool->lock);
    return step;
}

bool seat_pin_blocks(struct seat *seat, uint64_t now, bool *evict)
{
    struct pool *pool = seat->lane->pool;
    pthread_mutex_lock(&pool->lock);
    const struct pool_limits *limits = &pool->limits;
    int most = limits->pool_size + (configured()->reserve_pool_timeout > 0 ? limits->reserve_pool_size : 0);
    bool cannot_grow = (limits->pool_size > 0 && pool->pinned >= most) || pool->ask_again_at != 0;
    bool blocks = pool->waiting > 0 && pool->pinned == pool_size_in_use(pool) && cannot_grow;
    *evict = false;
    list_each(link, &pool->idle_pins) {
        const struct seat *longest_idle = CONTAINER_OF(link, struct seat, link);
        if (longest_idle->pin_is_evictable) {
            *evict = blocks && longest_idle == seat &&
                     clock_expired(now, seat->used_at, configured()->pin_idle_timeout);
            break;
        }
    }
    pthread_mutex_unlock(&pool->lock);
    return blocks;
}
