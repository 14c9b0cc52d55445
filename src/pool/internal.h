/* Shared between the module's files. */
#pragma once

#include "pool/pool.h"

/* The caller holds the pool's lock. */
void seat_enter_locked(struct seat *seat, enum seat_state state);
void dequeue_locked(struct lane *lane, struct waiter *waiter);

/* The caller holds the registry's lock, or has halted the workers. */

/* Like registry_database, but one that it creates stays provisional. */
struct database *registry_provisional_database(const char *name);
/* These three create what is missing. The last gives the forced user's pool if there is one. */
struct user *registry_user(const char *name);
struct pool *registry_pool(struct database *database, struct user *user);
struct pool *registry_pool_for_login(struct database *database, struct user *login);
void registry_enter_pool(struct pool *pool);
void pool_top_up(struct pool *pool);

/* With the workers halted, or for a pool that nobody else sees yet. */
void pool_configure(struct pool *pool);
void pool_leave_home(struct pool *pool);
