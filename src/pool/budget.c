#include "budget.h"

#include <limits.h>
#include <sys/param.h>

/* A starved pool asks again at every sweep, so one that has stopped asking no longer needs room. */
#define REQUEST_LIFE MILLISECONDS(300)
/* How long a pool without any connection waits before it takes another pool's last one. */
#define TIME_SLICE MILLISECONDS(50)

/* Thousands of pools can be waiting for room, and only the first few can get it. */
enum {
    CALLED_AT_ONCE = 4
};

static bool database_is_full(const struct pool *pool)
{
    int limit = pool->limits.max_db_connections;
    return limit > 0 && pool->key.database->servers >= limit;
}

static bool user_is_full(const struct pool *pool)
{
    int limit = pool->limits.max_user_connections;
    return limit > 0 && pool->key.user->servers >= limit;
}

static bool host_is_full(const struct pool *pool)
{
    return pool->host != NULL && pool->host->connections >= pool->host->allowance;
}

static bool has_room(const struct pool *pool)
{
    return !database_is_full(pool) && !user_is_full(pool) && !host_is_full(pool);
}

static bool share_a_limit(const struct pool *a, const struct pool *b)
{
    return (a->key.database == b->key.database && a->limits.max_db_connections > 0) ||
           (a->key.user == b->key.user && a->limits.max_user_connections > 0) ||
           (a->host == b->host && a->host != NULL && a->host->allowance != INT_MAX);
}

/* Room goes to the starved pool with the fewest connections, and among equals to the first that asked. */
static bool another_comes_first(const struct pool *pool, uint64_t now)
{
    bool ahead = true;
    list_each_safe(link, &registry.starved) {
        struct pool *other = CONTAINER_OF(link, struct pool, starved_link);
        if (other == pool && pool->budgeted == 0)
            break;
        if (other == pool)
            ahead = false;
        else if (clock_since(now, other->starved_at) > REQUEST_LIFE)
            list_remove(link);
        else if (share_a_limit(pool, other) && has_room(other) && other->budgeted < pool->budgeted + ahead)
            return true;
    }
    return false;
}

struct victim {
    struct pool *pool;
    uint64_t unused_since; /* of its longest idle connection; UINT64_MAX if all are in demand */
};

static void consider(struct victim *best, struct pool *candidate, int least_connections)
{
    pthread_mutex_lock(&candidate->lock);
    uint64_t unused_since = UINT64_MAX;
    for (unsigned i = 0; i < worker_count && candidate->waiting == 0; i++) {
        const struct seat *seat = list_first(&candidate->lanes[i].idle, struct seat, link);
        if (seat != NULL && seat->used_at < unused_since)
            unused_since = seat->used_at;
    }
    bool can_yield = pool_size_in_use(candidate) > candidate->pinned;
    pthread_mutex_unlock(&candidate->lock);

    bool busiest = best->unused_since == UINT64_MAX && can_yield &&
                   candidate->budgeted >= least_connections &&
                   (best->pool == NULL || candidate->budgeted > best->pool->budgeted);
    if (unused_since < best->unused_since || busiest)
        *best = (struct victim){candidate, unused_since};
}

static void consider_other(struct victim *best, struct pool *other, struct pool *pool, enum claim claim,
                           bool overdue)
{
    if (other != pool)
        consider(best, other, pool->budgeted == 0 && overdue ? 1 : pool->budgeted + 2);
    else if (claim == CLAIM_OUTSIDE)
        consider(best, pool, 2);
}

/* The longest idle connection gives way, or else one of a pool that has more than its share. */
static struct pool *choose_victim(struct pool *pool, enum claim claim, bool overdue)
{
    struct victim best = {NULL, UINT64_MAX};
    if (database_is_full(pool)) {
        list_each(link, &pool->key.database->connected)
            consider_other(&best, CONTAINER_OF(link, struct pool, connected_links.of_database), pool, claim,
                           overdue);
    } else if (user_is_full(pool)) {
        list_each(link, &pool->key.user->connected)
            consider_other(&best, CONTAINER_OF(link, struct pool, connected_links.of_user), pool, claim,
                           overdue);
    } else {
        list_each(link, &registry.connected) {
            struct pool *other = CONTAINER_OF(link, struct pool, connected_links.of_all);
            if (other->host == pool->host)
                consider_other(&best, other, pool, claim, overdue);
        }
    }
    return best.pool;
}

/* The pool just before it in the line needs the same room, and makes it for both. */
static bool is_spoken_for(const struct pool *pool, uint64_t now)
{
    if (pool->starved_link.previous == &registry.starved)
        return false;
    const struct pool *before = CONTAINER_OF(pool->starved_link.previous, struct pool, starved_link);
    bool is_same_need = database_is_full(pool) ? before->key.database == pool->key.database
                        : user_is_full(pool) ? before->key.user == pool->key.user && !database_is_full(before)
                                             : before->host == pool->host && !database_is_full(before) &&
                                                   !user_is_full(before);
    return is_same_need && before->budgeted == 0 && pool->budgeted == 0 &&
           clock_since(now, before->starved_at) <= REQUEST_LIFE;
}

static void starve(struct pool *pool, enum claim claim, uint64_t now)
{
    bool overdue = !list_empty(&pool->starved_link) && clock_since(now, pool->starved_at) >= TIME_SLICE;
    if (list_empty(&pool->starved_link))
        list_append(&registry.starved, &pool->starved_link);
    pool->starved_at = now;

    struct pool *victim =
        has_room(pool) || is_spoken_for(pool, now) ? NULL : choose_victim(pool, claim, overdue);
    if (victim == NULL)
        return;
    list_remove(&victim->starved_link);
    pthread_mutex_lock(&victim->lock);
    victim->yield_until = now + REQUEST_LIFE;
    pthread_mutex_unlock(&victim->lock);
    pool_call_lanes(victim);
}

static void count(struct pool *pool, int change)
{
    bool was_connected = pool->budgeted > 0;
    pool->budgeted += change;
    if (pool->budgeted > 0 && !was_connected) {
        list_append(&pool->key.database->connected, &pool->connected_links.of_database);
        list_append(&pool->key.user->connected, &pool->connected_links.of_user);
        list_append(&registry.connected, &pool->connected_links.of_all);
    } else if (pool->budgeted <= 0 && was_connected) {
        list_remove(&pool->connected_links.of_database);
        list_remove(&pool->connected_links.of_user);
        list_remove(&pool->connected_links.of_all);
    }
    pool->key.database->servers += change;
    pool->key.user->servers += change;
    if (pool->host != NULL)
        pool->host->connections += change;
}

/* Has those ask again who share a limit with the pool and may be next. */
static void call_starved(const struct pool *pool)
{
    int unconnected = 0;
    for (struct list *link = registry.starved.next; link != &registry.starved && unconnected < CALLED_AT_ONCE;
         link = link->next) {
        struct pool *other = CONTAINER_OF(link, struct pool, starved_link);
        if (!share_a_limit(pool, other))
            continue;
        unconnected += other->budgeted == 0 && has_room(other) == has_room(pool);
        pthread_mutex_lock(&other->lock);
        other->ask_again_at = 0;
        pthread_mutex_unlock(&other->lock);
        pool_call_lanes(other);
    }
}

bool budget_claim(struct pool *pool, enum claim claim, uint64_t now)
{
    pthread_mutex_lock(&registry.lock);
    bool reserved = claim != CLAIM_OUTSIDE && now < pool->room_reserved_until;
    bool granted = has_room(pool) && !reserved && !another_comes_first(pool, now);
    if (claim == CLAIM_OUTSIDE)
        pool->room_reserved_until = granted ? 0 : now + REQUEST_LIFE;
    if (granted) {
        bool was_starved = !list_empty(&pool->starved_link);
        count(pool, 1);
        list_remove(&pool->starved_link);
        if (was_starved)
            call_starved(pool);
    } else if (claim != CLAIM_SPARE) {
        starve(pool, claim, now);
    }
    pthread_mutex_unlock(&registry.lock);
    return granted;
}

static int room_under(int limit, int count)
{
    return limit > 0 ? limit - count : INT_MAX;
}

int budget_room(const struct pool *pool)
{
    const struct host *host = pool->host;
    pthread_mutex_lock(&registry.lock);
    int room = MIN(room_under(pool->limits.max_db_connections, pool->key.database->servers),
                   room_under(pool->limits.max_user_connections, pool->key.user->servers));
    if (host != NULL && host->allowance != INT_MAX)
        room = MIN(room, host->allowance - host->connections);
    pthread_mutex_unlock(&registry.lock);
    return room;
}

void budget_change(struct pool *pool, int change)
{
    pthread_mutex_lock(&registry.lock);
    count(pool, change);
    call_starved(pool);
    pthread_mutex_unlock(&registry.lock);
}
