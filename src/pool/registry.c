#include "pool/registry.h"

#include <stdio.h>
#include <stdlib.h>

#include "pool/pool.h"

/* A pool with neither clients nor connections is kept this long, with what it has learnt. */
#define UNUSED_POOL_LIFE SECONDS(60)
/* Anyone can make a guest, so what only guests have used goes soon. */
#define PROVISIONAL_LIFE SECONDS(1)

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

const struct config_database *registry_entry(const char *name)
{
    const struct config_database *entry = config_database(registry.config, name);
    return entry || config_is_console(name) ? entry : registry.config->fallback;
}

/* A new one is provisional. */
static struct database *database_named(const char *name)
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
    database->entry = entry;
    database->provisional = true;
    database->last_used = database->marks[0].time = database->marks[1].time = worker_now();
    trust_init(&database->trust);
    list_init(&database->pools);
    HASH_ADD_STR(registry.databases, name, database);
    return database;
}

struct database *registry_database(const char *name)
{
    struct database *database = database_named(name);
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

static struct pool *pool_of(struct database *database, struct user *user)
{
    struct pool_key key = {database, user};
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

static struct pool *pool_for(struct database *database, struct user *login)
{
    struct pool *pool = pool_of(database, database->entry->user ? user_named(database->entry->user) : login);
    pool->has_admitted = true;
    return pool;
}

static void top_up(struct pool *pool)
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

static const char *exceeded_limit(const struct config_database *entry, int database_clients,
                                  const char *login_name, int user_clients)
{
    struct client_limits limits = config_client_limits(registry.config, entry, login_name);
    if (limits.max_db_client_connections > 0 && database_clients >= limits.max_db_client_connections)
        return "client connections exceeded (max_db_client_connections)";
    if (limits.max_user_client_connections > 0 && user_clients >= limits.max_user_client_connections)
        return "client connections exceeded (max_user_client_connections)";
    return NULL;
}

const char *registry_console_is_full(const char *login_name, int others, int others_by_that_name)
{
    pthread_mutex_lock(&registry.lock);
    const struct user *user;
    HASH_FIND_STR(registry.users, login_name, user);
    int user_clients = others_by_that_name + (user ? user->clients : 0);
    pthread_mutex_unlock(&registry.lock);
    return exceeded_limit(NULL, others, login_name, user_clients);
}

static void count_client(struct pool *pool, struct user *login, int change)
{
    pool->clients += change;
    if (login != NULL) {
        pool->key.database->clients += change;
        login->clients += change;
    } else {
        pool->key.database->guests += change;
    }
    pool->last_used = pool->key.database->last_used = worker_now();
}

struct pool *registry_admit(const char *name, const char *login_name, const struct learnt_secret *secret,
                            struct user **login, struct error *error)
{
    static _Thread_local char message[CONFIG_MAX_DATABASE_NAME + sizeof "database \"\" is disabled"];
    struct pool *pool = NULL;
    pthread_mutex_lock(&registry.lock);
    struct database *database = registry_database(name);
    if (database == NULL) {
        snprintf(message, sizeof message, "no such database: %s", name);
        *error = (struct error){.code = SQLSTATE_UNKNOWN_DATABASE, .message = message};
    } else if (database->disabled) {
        snprintf(message, sizeof message, "database \"%s\" is disabled", name);
        *error = (struct error){.code = SQLSTATE_NOT_IN_PREREQUISITE_STATE, .message = message};
    } else {
        *login = user_named(login_name);
        *error = (struct error){
            .code = SQLSTATE_TOO_MANY_CONNECTIONS,
            .message = exceeded_limit(database->entry, database->clients, login_name, (*login)->clients)};
    }
    if (error->message == NULL) {
        pool = pool_for(database, *login);
        if (secret->text != NULL && pool->key.user == *login)
            pool_learn_secret(pool, secret);
        count_client(pool, *login, 1);
        if (pool->clients == 1)
            top_up(pool);
    }
    pthread_mutex_unlock(&registry.lock);
    return pool;
}

struct pool *registry_admit_guest(const char *name, const char *user, bool on_demand)
{
    pthread_mutex_lock(&registry.lock);
    struct database *database = on_demand ? database_named(name) : registry_database(name);
    struct pool *pool = database ? pool_of(database, user_named(user)) : NULL;
    if (pool != NULL)
        count_client(pool, NULL, 1);
    pthread_mutex_unlock(&registry.lock);
    return pool;
}

struct pool *registry_hold_pool(const char *name, const char *user)
{
    pthread_mutex_lock(&registry.lock);
    struct database *database = registry_database(name);
    struct pool *pool = database ? pool_of(database, user_named(user)) : NULL;
    if (pool != NULL)
        pool->holds++;
    pthread_mutex_unlock(&registry.lock);
    return pool;
}

struct user *registry_readmit(struct pool *pool, const char *login_name)
{
    pthread_mutex_lock(&registry.lock);
    struct user *login = user_named(login_name);
    pool->has_admitted = true;
    count_client(pool, login, 1);
    pthread_mutex_unlock(&registry.lock);
    return login;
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

static void reconfigure_database(struct database *database, bool same_tls)
{
    const struct config_database *before = database->entry;
    database->entry = registry_entry(database->name);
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
        configure_pool(pool);
        forget_secret_if_listed_anew(pool, before);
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
    uint64_t life = database->provisional ? PROVISIONAL_LIFE : configured()->autodb_idle_timeout;
    return database->entry == NULL ||
           (database_is_automatic(database) && database->clients + database->guests == 0 &&
            database->paused_at == 0 && !database->disabled && clock_expired(now, database->last_used, life));
}

static bool pool_is_garbage(const struct pool *pool, uint64_t now)
{
    const struct database *database = pool->key.database;
    if (pool->clients > 0 || pool->budgeted > 0 || pool->holds > 0 || registry.is_leasing)
        return false;
    if (database_has_expired(database, now))
        return true;
    if (!pool->has_admitted)
        return clock_since(now, pool->last_used) >= PROVISIONAL_LIFE;
    return clock_since(now, pool->last_used) >= UNUSED_POOL_LIFE &&
           (pool->limits.min_pool_size == 0 || database->entry->user == NULL);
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
    if (!database->provisional)
        log_write(LEVEL_WARNING,
                  "dropping database '%s' as it does not exist anymore or inactive auto-database",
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
