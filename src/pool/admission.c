/* Counting clients and guests in and out, within the limits on clients. */
#include <stdio.h>

#include "internal.h"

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
        *login = registry_user(login_name);
        *error = (struct error){
            .code = SQLSTATE_TOO_MANY_CONNECTIONS,
            .message = exceeded_limit(database->entry, database->clients, login_name, (*login)->clients)};
    }
    if (error->message == NULL) {
        pool = registry_pool_for_login(database, *login);
        if (secret->text != NULL && pool->key.user == *login)
            pool_learn_secret(pool, secret);
        count_client(pool, *login, 1);
        if (pool->clients == 1)
            pool_top_up(pool);
    }
    pthread_mutex_unlock(&registry.lock);
    return pool;
}

const struct error too_many_unproven_pools = {
    .code = SQLSTATE_TOO_MANY_CONNECTIONS,
    .message = "too many logins for new databases or users",
    .hint = "Try again in a moment.",
};

static bool is_known(const char *name, const char *user_name)
{
    struct pool_key key = {0};
    HASH_FIND_STR(registry.databases, name, key.database);
    HASH_FIND_STR(registry.users, user_name, key.user);
    if (key.database == NULL || key.database->provisional)
        return false;
    const struct pool *pool;
    HASH_FIND(hh, registry.pools, &key, sizeof key, pool);
    const char *auth_user = config_auth_source(registry.config, key.database->entry).user;
    return pool != NULL || (auth_user != NULL && strcmp(auth_user, user_name) == 0);
}

bool registry_has_room_for_guest(const char *name, const char *user)
{
    pthread_mutex_lock(&registry.lock);
    bool has_room =
        registry.unproven_pools - ROOM_FOR_STRANGERS < configured()->max_client_conn || is_known(name, user);
    pthread_mutex_unlock(&registry.lock);
    return has_room;
}

struct pool *registry_admit_guest(const char *name, const char *user, bool on_demand)
{
    pthread_mutex_lock(&registry.lock);
    struct database *database = on_demand ? registry_provisional_database(name) : registry_database(name);
    unsigned pools_before = HASH_COUNT(registry.pools);
    struct pool *pool = database ? registry_pool(database, registry_user(user)) : NULL;
    if (pool != NULL)
        count_client(pool, NULL, 1);
    registry.unproven_pools += HASH_COUNT(registry.pools) > pools_before;
    pthread_mutex_unlock(&registry.lock);
    return pool;
}

struct pool *registry_hold_pool(const char *name, const char *user)
{
    pthread_mutex_lock(&registry.lock);
    struct database *database = registry_database(name);
    struct pool *pool = database ? registry_pool(database, registry_user(user)) : NULL;
    if (pool != NULL)
        pool->holds++;
    pthread_mutex_unlock(&registry.lock);
    return pool;
}

struct user *registry_readmit(struct pool *pool, const char *login_name)
{
    pthread_mutex_lock(&registry.lock);
    struct user *login = registry_user(login_name);
    pool->home->has_admitted = true;
    count_client(pool->home, login, 1);
    pthread_mutex_unlock(&registry.lock);
    return login;
}

void registry_count_stand_in(struct pool *pool, struct user *login, int change)
{
    pthread_mutex_lock(&registry.lock);
    count_client(pool->home, NULL, change);
    login->stand_ins += change;
    pthread_mutex_unlock(&registry.lock);
}

void registry_dismiss(struct pool *pool, struct user *login)
{
    pthread_mutex_lock(&registry.lock);
    count_client(pool->home, login, -1);
    pthread_mutex_unlock(&registry.lock);
}
