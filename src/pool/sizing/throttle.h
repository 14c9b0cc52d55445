/* How an adaptive size holds a pool back. It limits the connections that are at work, not those that are
 * open, so a change of size costs no login. The caller holds the pool's lock. */
#pragma once

#include <limits.h>

#include "pool/pool.h"

/* Those at work. A pin is not, as its client may keep it for hours without running anything. */
int throttle_busy(const struct pool *pool);
int throttle_count_room(const struct pool *pool, uint64_t now);

/* How many more connections may be put to work. */
static inline int throttle_room(const struct pool *pool, uint64_t now)
{
    return pool_adapted_size(pool) == 0 ? INT_MAX : throttle_count_room(pool, now);
}

/* Whether that many open connections are more than any size that is likely to be tried will use. */
static inline bool throttle_has_surplus(const struct pool *pool, int open)
{
    return pool->most_kept > 0 &&
           open - pool->pinned - pool->seats[SEAT_CEDED] - pool->limits.reserve_pool_size > pool->most_kept;
}
