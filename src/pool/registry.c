#include "pool/registry.h"

#include <stdlib.h>

#include "internal.h"
#include "pool/meter.h"

struct registry registry = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .connected = {&registry.connected, &registry.connected},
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

const struct config_database *registry_entry(const char *name)
{
    const struct config_database *entry = config_database(registry.config, name);
    return entry || config_is_console(name) ? entry : registry.config->fallback;
}

/* Returns the cluster that it had, which its pools may still point into. */
static struct cluster *adopt_entry(struct database *database, const struct config_database *entry)
{
    struct cluster *before = database->cluster;
    database->entry = entry;
    database->target_hash =
        (uint32_t)hash_bytes(database_target(database), strlen(database_target(database)));
    database->cluster = entry ? cluster_acquire(registry.config, entry) : NULL;
    if (entry != NULL)
        database->routing = config_routing(registry.config, entry);
    if (database->cluster != before)
        database->reclustered_at = clock_read();
    if (database->cluster != NULL && !atomic_exchange(&registry.has_clusters, true))
        registry.alone_since = clock_read();
    return before;
}

struct database *registry_provisional_database(const char *name)
{
    const struct config_database *entry = registry_entry(name);
    if (entry == NULL)
        return NULL;
    struct database *database;
    HASH_FIND_STR(registry.databases, name, database);
    if (database != NULL)
        return database;

    database = xcalloc(1, sizeof *database);
    database->name = xstrdup(name);
    database->name_hash = hash_bytes(name, strlen(name));
    adopt_entry(database, entry);
    database->provisional = true;
    database->last_used = database->marks[0].time = database->marks[1].time = worker_now();
    trust_init(&database->trust);
    list_init(&database->pools);
    list_init(&database->connected);
    HASH_ADD_STR(registry.databases, name, database);
    return database;
}

struct database *registry_database(const char *name)
{
    struct database *database = registry_provisional_database(name);
    if (database == NULL)
        return NULL;
    if (database->provisional && database_is_automatic(database))
        log_write(LEVEL_LOG, "registered new auto-database: %s", name);
    database->provisional = false;
    return database;
}

static void configure_user(struct user *user)
{
    user->client_idle_timeout = config_client_limits(registry.config, NULL, user->name).client_idle_timeout;
    if (user->client_idle_timeout > 0)
        registry.has_idle_timeouts = true;
}

struct user *registry_user(const char *name)
{
    struct user *user;
    HASH_FIND_STR(registry.users, name, user);
    if (user == NULL) {
        user = xcalloc(1, sizeof *user);
        user->name = xstrdup(name);
        list_init(&user->pools);
        list_init(&user->connected);
        configure_user(user);
        HASH_ADD_STR(registry.users, name, user);
    }
    return user;
}

void registry_enter_pool(struct pool *pool)
{
    pool->last_used = worker_now();
    pool->meter = process_meter;
    if (!pool->key.database->provisional)
        meter_attach(pool);
    pool_configure(pool);
    list_append(&pool->key.database->pools, &pool->database_link);
    list_append(&pool->key.user->pools, &pool->user_link);
    HASH_ADD(hh, registry.pools, key, sizeof pool->key, pool);
}

struct pool *registry_pool(struct database *database, struct user *user)
{
    struct pool_key key = {database, user};
    struct pool *pool;
    HASH_FIND(hh, registry.pools, &key, sizeof key, pool);
    if (pool == NULL)
        registry_enter_pool(pool = pool_new(database, user));
    return pool;
}

struct pool *registry_pool_for_login(struct database *database, struct user *login)
{
    struct pool *pool =
        registry_pool(database, database->entry->user ? registry_user(database->entry->user) : login);
    pool->has_admitted = true;
    meter_attach(pool);
    return pool;
}

void pool_top_up(struct pool *pool)
{
    const struct config_database *entry = pool->key.database->entry;
    if (pool->limits.min_pool_size == 0 || entry == NULL || !pool->has_admitted ||
        (pool->clients == 0 && entry->user == NULL))
        return;
    pthread_mutex_lock(&pool->lock);
    int missing = pool->limits.min_pool_size - pool_size_in_use(pool);
    if (missing > 0)
        pool->spares_wanted = missing;
    pthread_mutex_unlock(&pool->lock);
    if (missing > 0)
        worker_post(0, &pool->lanes[0].called);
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

static void reconfigure_database(struct database *database, bool same_tls)
{
    const struct config_database *before = database->entry;
    struct cluster *earlier = adopt_entry(database, registry_entry(database->name));
    list_each(link, &database->pools)
        pool_configure(CONTAINER_OF(link, struct pool, database_link));
    cluster_release(earlier);
    if (before == NULL && database->entry == NULL)
        return;
    if (before == NULL || database->entry == NULL || !config_same_target(before, database->entry)) {
        database->retargeted_at = worker_now();
        database_reconnect(database);
    } else if (!same_tls) {
        database_reconnect(database);
    }
}

static void forget_secret_if_listed_anew(struct pool *pool, const struct config *before)
{
    const char *name = pool->key.user->name;
    const char *listed = pool->secret.text ? config_secret(registry.config, name) : NULL;
    if (listed != NULL &&
        (config_secret(before, name) == NULL || strcmp(listed, config_secret(before, name)) != 0)) {
        free_secret(pool->secret.text);
        pool->secret = (struct learnt_secret){0};
    }
}

void registry_configure(const struct config *config)
{
    const struct config *before = registry.config;
    bool same_tls = before == NULL || config_same_server_tls(before, config);
    registry.config = config;
    registry.configurations++;
    registry.has_idle_timeouts = false;
    for (struct database *database = registry.databases; database != NULL; database = database->hh.next)
        reconfigure_database(database, same_tls);
    for (struct user *user = registry.users; user != NULL; user = user->hh.next)
        configure_user(user);
    for (struct pool *pool = registry.pools; pool != NULL; pool = pool->hh.next) {
        forget_secret_if_listed_anew(pool, before);
        pool_retry_now(pool);
        pool_call_lanes(pool);
    }
    for (const struct config_database *entry = NULL; (entry = config_next_database(config, entry)) != NULL;) {
        struct database *database = registry_database(entry->name);
        if (entry->user != NULL && config_pool_limits(config, entry, entry->user).min_pool_size > 0)
            pool_top_up(registry_pool_for_login(database, NULL));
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

int registry_count_servers(const struct database *only)
{
    int count = 0;
    pthread_mutex_lock(&registry.lock);
    for (const struct database *database = registry.databases; database != NULL; database = database->hh.next)
        count += only == NULL || database == only ? database->servers : 0;
    pthread_mutex_unlock(&registry.lock);
    return count;
}
