#include "throttle.h"

#include <sys/param.h>

#include "pool/sampling.h"

int throttle_busy(const struct pool *pool)
{
    const int *seats = pool->seats;
    int held = seats[SEAT_ACTIVE] + seats[SEAT_TESTED] + seats[SEAT_MOVING] + seats[SEAT_PINNED] +
               seats[SEAT_CANCELED];
    return MAX(held - pool->pinned, 0);
}

int throttle_count_room(const struct pool *pool, uint64_t now)
{
    long long room = pool_adapted_size(pool) - throttle_busy(pool);
    if (pool->limits.reserve_pool_size > 0 && pool->waiting > 0 &&
        clock_expired(now, pool_oldest_wait(pool), configured()->reserve_pool_timeout))
        room += pool->limits.reserve_pool_size;
    return (int)MAX(0, MIN(room, INT_MAX));
}

bool lane_may_use_idle_seat(struct lane *lane)
{
    struct pool *pool = lane->pool;
    if (list_empty(&lane->idle) || pool_adapted_size(pool) == 0)
        return !list_empty(&lane->idle);
    pthread_mutex_lock(&pool->lock);
    bool has_room = throttle_room(pool, worker_now()) > 0;
    pthread_mutex_unlock(&pool->lock);
    return has_room;
}

void pool_adapt(struct pool *pool, int size, int most_kept)
{
    pthread_mutex_lock(&pool->lock);
    bool has_changed = size != pool_adapted_size(pool) && pool->waiting > 0;
    pool->adapted_size = size;
    pool->most_kept = most_kept;
    pthread_mutex_unlock(&pool->lock);
    if (has_changed)
        pool_call_lanes(pool);
}
