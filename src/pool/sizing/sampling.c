#include "pool/sampling.h"

#include <stdlib.h>
#include <sys/param.h>

#include "throttle.h"

void pool_watch_free(struct pool_watch *watch)
{
    if (watch != NULL)
        free(watch->sizer);
    free(watch);
}

bool pool_is_adaptive(const struct pool *pool)
{
    return pool->limits.pool_sizing == SIZING_ADAPTIVE && pool->limits.pool_mode != POOL_SESSION;
}

const struct sizer *pool_sizer(const struct pool *pool)
{
    return pool->watch != NULL && pool_is_adaptive(pool) ? pool->watch->sizer : NULL;
}

static enum obstacle find_obstacle(const struct pool *pool, int busy)
{
    if (pool_is_full(pool) ||
        (pool_adapted_size(pool) > 0 && busy + pool->seats[SEAT_IDLE] >= pool_adapted_size(pool)))
        return OBSTACLE_SIZE;
    if (pool->ask_again_at != 0)
        return OBSTACLE_SHARED_LIMIT;
    return pool->failure.error != NULL ? OBSTACLE_FAILED_LOGIN : OBSTACLE_NONE;
}

void pool_sample(struct pool *pool, struct load_sample *sample)
{
    pthread_mutex_lock(&pool->lock);
    sample->activity = pool->activity;
    pool->activity = (struct activity){0};
    sample->waiting = pool->waiting;
    sample->open = pool_size_in_use(pool) - pool->seats[SEAT_CEDED] - pool->seats[SEAT_CLOSING];
    sample->opening = pool->seats[SEAT_LOGIN];
    sample->busy = throttle_busy(pool);
    sample->pinned = pool->pinned;
    sample->obstacle = find_obstacle(pool, sample->busy);
    sample->is_disturbed = registry.is_leasing || registry.has_predecessor || pool->has_no_host ||
                           database_closed_since(pool->key.database) != 0 ||
                           (pool->failure.error != NULL && sample->open == sample->opening);
    pthread_mutex_unlock(&pool->lock);
}

void pool_note_activity(struct pool *pool, struct activity activity)
{
    pthread_mutex_lock(&pool->lock);
    activity.backends = MAX(throttle_busy(pool) - 1, activity.running + activity.locked + activity.on_disk);
    activity_add(&pool->activity, &activity);
    pthread_mutex_unlock(&pool->lock);
}
