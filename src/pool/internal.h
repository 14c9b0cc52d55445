/* Shared between the module's files. */
#pragma once

#include "pool/pool.h"

/* The caller holds the pool's lock. */
void seat_enter_locked(struct seat *seat, enum seat_state state);
void dequeue_locked(struct lane *lane, struct waiter *waiter);

/* The caller holds the registry's lock, or has halted the workers. */
void registry_enter_pool(struct pool *pool);
void pool_top_up(struct pool *pool);

/* With the workers halted, or for a pool that nobody else sees yet. */
void pool_configure(struct pool *pool);
void pool_follow_cluster(struct pool *pool, bool is_new_cluster);
void pool_leave_home(struct pool *pool);
