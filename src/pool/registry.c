#include "pool/registry.h"

#include <stdio.h>
#include <stdlib.h>

#include "pool/pool.h"

/* A pool with neither clients nor connections is kept this long, with what it has learnt. */
#define UNUSED_POOL_LIFE SECONDS(60)

struct registry registry = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .starved = {&registry.starved, &registry.starved},
};

static uint64_t earliest(uint64_t a, uint64_t b)
{
    return a != 0 && (b == 0 || a < b) ? a : b;
}

uint64_t database_closed_since(const struct database *database)
{
    uint64_t shutdown_at = registry.shutdown == SHUTDOWN_WAIT_FOR_SERVERS ? registry.shutdown_at : 0;
    return earliest(earliest(registry.paused_at, database->paused_at), shutdown_at);
}

bool database_is_automatic(const struct database *database)
{
    return database->entry != NULL && database->entry == registry.config->fallback;
}

const char *database_target(const struct database *database)
{
    return database->entry && database->entry->dbname ? database->entry->dbname : database->name;
}

static const struct config_database *entry_for(const struct config *config, const char *name)
{
    const struct config_database *entry = config_database(config, name);
    return entry ? entry : config->fallback;
}

struct database *registry_database(const char *name)
{
    const struct config_database *entry = entry_for(registry.config, name);
    if (entry == NULL || config_is_console(name))
        return NULL;
    struct database *database;
    HASH_FIND_STR(registry.databases, name, database);
    if (database != NULL)
        return database;

    database = xcalloc(1, sizeof *database);
    database->name = xstrdup(name);
    database->entry = entry;
    database->last_used = database->marks[0].time = database->marks[1].time = worker_now();
    trust_init(&database->trust);
    list_init(&database->pools);
    HASH_ADD_STR(registry.databases, name, database);
    if (database_is_automatic(database))
        log_write(LEVEL_LOG, "registered new auto-database: %s", name);
    return database;
}

static void configure_user(struct user *user)
{
    user->client_idle_timeout = config_client_limits(registry.config, NULL, user->name).client_idle_timeout;
    if (user->client_idle_timeout > 0)
        registry.has_idle_timeouts = true;
}

static struct user *user_named(const char *name)
{
    struct user *user;
    HASH_FIND_STR(registry.users, name, user);
    if (user == NULL) {
        user = xcalloc(1, sizeof *user);
        user->name = xstrdup(name);
        list_init(&user->pools);
        configure_user(user);
        HASH_ADD_STR(registry.users, name, user);
    }
    return user;
}

static void configure_pool(struct pool *pool)
{
    pool->limits = config_pool_limits(registry.config, pool->key.database->entry, pool->key.user->name);
}

static struct pool *pool_for(struct database *database, struct user *login)
{
    struct pool_key key = {database, database->entry->user ? user_named(database->entry->user) : login};
    struct pool *pool;
    HASH_FIND(hh, registry.pools, &key, sizeof key, pool);
    if (pool == NULL) {
        pool = pool_new(key.database, key.user);
        pool->last_used = worker_now();
        configure_pool(pool);
        list_append(&database->pools, &pool->database_link);
        list_append(&key.user->pools, &pool->user_link);
        HASH_ADD(hh, registry.pools, key, sizeof pool->key, pool);
    }
    return pool;
}

static void top_up(struct pool *pool)
{
    const struct config_database *entry = pool->key.database->entry;
    if (pool->limits.min_pool_size == 0 || entry == NULL || (pool->clients == 0 && entry->user == NULL))
        return;
    pthread_mutex_lock(&pool->lock);
    int missing = pool->limits.min_pool_size - pool_size_in_use(pool);
    if (missing > 0)
        pool->spares_wanted = missing;
    pthread_mutex_unlock(&pool->lock);
    if (missing > 0)
        worker_post(0, &pool->lanes[0].called);
}

static const char *exceeded_limit(const struct database *database, const struct user *login)
{
    struct client_limits limits = config_client_limits(registry.config, database->entry, login->name);
    if (limits.max_db_client_connections > 0 && database->clients >= limits.max_db_client_connections)
        return "client connections exceeded (max_db_client_connections)";
    if (limits.max_user_client_connections > 0 && login->clients >= limits.max_user_client_connections)
        return "client connections exceeded (max_user_client_connections)";
    return NULL;
}

static void count_client(struct pool *pool, struct user *login, int change)
{
    pool->clients += change;
    pool->key.database->clients += change;
    login->clients += change;
    pool->last_used = pool->key.database->last_used = worker_now();
}

struct pool *registry_admit(const char *name, const char *login_name, struct user **login,
                            struct error *error)
{
    static _Thread_local char message[CONFIG_MAX_DATABASE_NAME + sizeof "no such database: "];
    struct pool *pool = NULL;
    pthread_mutex_lock(&registry.lock);
    struct database *database = registry_database(name);
    if (database == NULL) {
        snprintf(message, sizeof message, "no such database: %s", name);
        *error = (struct error){.code = SQLSTATE_UNKNOWN_DATABASE, .message = message};
    } else {
        *login = user_named(login_name);
        *error = (struct error){.code = SQLSTATE_TOO_MANY_CONNECTIONS,
                                .message = exceeded_limit(database, *login)};
    }
    if (error->message == NULL) {
        pool = pool_for(database, *login);
        count_client(pool, *login, 1);
        if (pool->clients == 1)
            top_up(pool);
    }
    pthread_mutex_unlock(&registry.lock);
    return pool;
}

void registry_dismiss(struct pool *pool, struct user *login)
{
    pthread_mutex_lock(&registry.lock);
    count_client(pool, login, -1);
    pthread_mutex_unlock(&registry.lock);
}

void database_reconnect(struct database *database)
{
    database->generation++;
    database->reconnected_at = worker_now();
    trust_void(&database->trust);
    list_each(link, &database->pools) {
        struct pool *pool = CONTAINER_OF(link, struct pool, database_link);
        greetings_set_plain(&pool->greetings, NULL);
        pool_retry_now(pool);
        pool_call_lanes(pool);
    }
}

static void reconfigure_database(struct database *database, const struct config *config)
{
    const struct config_database *before = database->entry;
    database->entry = entry_for(config, database->name);
    if (before == NULL && database->entry == NULL)
        return;
    if (before == NULL || database->entry == NULL || !config_same_target(before, database->entry)) {
        database->retargeted_at = worker_now();
        database_reconnect(database);
    }
}

void registry_configure(const struct config *config)
{
    const struct config *before = registry.config;
    registry.config = config;
    registry.configurations++;
    registry.has_idle_timeouts = false;
    for (struct database *database = registry.databases; database != NULL; database = database->hh.next)
        reconfigure_database(database, config);
    for (struct user *user = registry.users; user != NULL; user = user->hh.next)
        configure_user(user);
    for (struct pool *pool = registry.pools; pool != NULL; pool = pool->hh.next) {
        configure_pool(pool);
        pool_retry_now(pool);
        pool_call_lanes(pool);
    }
    for (const struct config_database *entry = NULL; (entry = config_next_database(config, entry)) != NULL;) {
        struct database *database = registry_database(entry->name);
        if (entry->user != NULL && config_pool_limits(config, entry, entry->user).min_pool_size > 0)
            top_up(pool_for(database, NULL));
    }
    config_release(before);
}

struct stats database_stats(const struct database *database)
{
    struct stats sum = database->past;
    list_each(link, &database->pools) {
        const struct pool *pool = CONTAINER_OF(link, struct pool, database_link);
        for (unsigned i = 0; i < worker_count; i++)
            stats_add(&sum, &pool->lanes[i].stats);
    }
    return sum;
}

static bool database_has_expired(const struct database *database, uint64_t now)
{
    return database->entry == NULL ||
           (database_is_automatic(database) && database->clients == 0 && database->paused_at == 0 &&
            clock_expired(now, database->last_used, configured()->autodb_idle_timeout));
}

static bool pool_is_garbage(const struct pool *pool, uint64_t now)
{
    const struct database *database = pool->key.database;
    if (pool->clients > 0 || pool->budgeted > 0 || pool->holds > 0)
        return false;
    return database_has_expired(database, now) ||
           (clock_since(now, pool->last_used) >= UNUSED_POOL_LIFE &&
            (pool->limits.min_pool_size == 0 || database->entry->user == NULL));
}

static bool database_is_garbage(const struct database *database, uint64_t now)
{
    return list_empty(&database->pools) && database_has_expired(database, now);
}

bool registry_inspect(uint64_t now)
{
    bool garbage = false;
    pthread_mutex_lock(&registry.lock);
    for (struct pool *pool = registry.pools; pool != NULL; pool = pool->hh.next) {
        if (!database_has_expired(pool->key.database, now))
            top_up(pool);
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
    list_remove(&pool->database_link);
    list_remove(&pool->user_link);
    HASH_REMOVE(registry.pools, pool);
    pool_free(pool);
}

static void collect_database(struct database *database)
{
    log_write(LEVEL_WARNING, "dropping database '%s' as it does not exist anymore or inactive auto-database",
              database->name);
    HASH_REMOVE(registry.databases, database);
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
        if (user->clients == 0 && list_empty(&user->pools))
            collect_user(user);
    }
}
