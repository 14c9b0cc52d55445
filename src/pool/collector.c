/* Finding and freeing the pools, databases and users that have gone unused. */
#include <stdlib.h>

#include "internal.h"
#include "pool/meter.h"

/* A pool with neither clients nor connections is kept this long, with what it has learnt. */
#define UNUSED_POOL_LIFE SECONDS(60)
/* Anyone can make a guest, so what only guests have used goes soon. */
#define PROVISIONAL_LIFE SECONDS(1)

/* With more databases or pools than this, so do those that nobody uses. */
enum {
    MANY = 10000
};

static bool database_has_expired(const struct database *database, uint64_t now)
{
    bool is_surplus = database->servers == 0 && HASH_COUNT(registry.databases) > MANY;
    uint64_t life =
        database->provisional || is_surplus ? PROVISIONAL_LIFE : configured()->autodb_idle_timeout;
    return database->entry == NULL ||
           (database_is_automatic(database) && database->clients + database->guests == 0 &&
            database->paused_at == 0 && !database->disabled && clock_expired(now, database->last_used, life));
}

static bool pool_is_garbage(const struct pool *pool, uint64_t now)
{
    const struct database *database = pool->key.database;
    /* A client points at the branch that it last used. */
    if (pool->home->clients > 0 || pool->budgeted > 0 || pool->holds > 0 || registry.is_leasing)
        return false;
    if (database_has_expired(database, now))
        return true;
    if (!pool->has_admitted)
        return clock_since(now, pool->last_used) >= PROVISIONAL_LIFE;
    uint64_t life = HASH_COUNT(registry.pools) > MANY ? PROVISIONAL_LIFE : UNUSED_POOL_LIFE;
    return clock_since(now, pool->last_used) >= life &&
           (pool->limits.min_pool_size == 0 || database->entry->user == NULL);
}

static bool database_is_garbage(const struct database *database, uint64_t now)
{
    return list_empty(&database->pools) && database_has_expired(database, now);
}

/* Neither a client nor a server has shown that its names exist. */
static bool pool_is_unproven(const struct pool *pool)
{
    return pool->key.database->provisional || (!pool->home->has_admitted && pool->budgeted == 0);
}

bool registry_inspect(uint64_t now)
{
    bool garbage = false;
    pthread_mutex_lock(&registry.lock);
    registry.unproven_pools = 0;
    for (struct pool *pool = registry.pools; pool != NULL; pool = pool->hh.next) {
        registry.unproven_pools += pool_is_unproven(pool);
        if (!database_has_expired(pool->key.database, now))
            pool_top_up(pool);
        garbage = garbage || pool_is_garbage(pool, now);
    }
    for (struct database *database = registry.databases; database != NULL; database = database->hh.next) {
        garbage = garbage || database_is_garbage(database, now) ||
                  (database->entry != NULL && database->servers > 0 && database_has_expired(database, now));
    }
    pthread_mutex_unlock(&registry.lock);
    return garbage;
}

static bool has_queued_call(const struct pool *pool)
{
    for (unsigned i = 0; i < worker_count; i++) {
        if (!list_empty(&pool->lanes[i].called.link))
            return true;
    }
    return false;
}

static void collect_pool(struct pool *pool)
{
    for (unsigned i = 0; i < worker_count; i++)
        stats_add(&pool->key.database->past, &pool->lanes[i].stats);
    meter_detach(pool);
    pool_leave_home(pool);
    list_remove(&pool->database_link);
    list_remove(&pool->user_link);
    HASH_REMOVE(registry.pools, pool);
    pool_free(pool);
}

static void collect_database(struct database *database)
{
    if (!database->provisional)
        log_write(LEVEL_WARNING,
                  "dropping database '%s' as it does not exist anymore or inactive auto-database",
                  database->name);
    HASH_REMOVE(registry.databases, database);
    cluster_release(database->cluster);
    trust_destroy(&database->trust);
    free(database->name);
    free(database);
}

static void collect_user(struct user *user)
{
    HASH_REMOVE(registry.users, user);
    free(user->name);
    free(user);
}

void registry_collect(uint64_t now)
{
    struct pool *pool, *next_pool;
    HASH_ITER(hh, registry.pools, pool, next_pool) {
        if (pool_is_garbage(pool, now) && !has_queued_call(pool))
            collect_pool(pool);
    }
    struct database *database, *next_database;
    HASH_ITER(hh, registry.databases, database, next_database) {
        if (database_is_garbage(database, now))
            collect_database(database);
        else if (database->entry != NULL && database_has_expired(database, now))
            database_reconnect(database);
    }
    struct user *user, *next_user;
    HASH_ITER(hh, registry.users, user, next_user) {
        if (user->clients + user->stand_ins == 0 && list_empty(&user->pools))
            collect_user(user);
    }
}
