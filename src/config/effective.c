/* What is in force once entries and global settings are taken together. */
#include <string.h>

#include "value.h"

static const struct config_database no_database;
static const struct config_user no_user;

/* For keys where 0 is a value of its own. */
#define IF_GIVEN(entry, key, otherwise) ((entry)->has.key ? (entry)->key : (otherwise))
/* For keys where 0 means the global setting of the same name. */
#define UNLESS_ZERO(entry, key, global) ((entry)->key != 0 ? (entry)->key : (global)->key)

static const struct config_user *user_or_none(const struct config *config, const char *name)
{
    const struct config_user *user = name != NULL ? config_user(config, name) : NULL;
    return user != NULL ? user : &no_user;
}

struct pool_limits config_pool_limits(const struct config *config, const struct config_database *database,
                                      const char *pool_user)
{
    const struct config_settings *global = &config->settings;
    const struct config_user *user = user_or_none(config, pool_user);
    if (database == NULL)
        database = &no_database;

    struct pool_limits limits = {
        .pool_mode = IF_GIVEN(user, pool_mode, IF_GIVEN(database, pool_mode, global->pool_mode)),
        .pool_size = IF_GIVEN(user, pool_size, IF_GIVEN(database, pool_size, global->default_pool_size)),
        .min_pool_size = IF_GIVEN(database, min_pool_size, global->min_pool_size),
        .reserve_pool_size = IF_GIVEN(user, reserve_pool_size,
                                      IF_GIVEN(database, reserve_pool_size, global->reserve_pool_size)),
        .max_db_connections = UNLESS_ZERO(database, max_db_connections, global),
        .max_user_connections = UNLESS_ZERO(user, max_user_connections, global),
        .server_lifetime = UNLESS_ZERO(database, server_lifetime, global),
        .query_timeout = UNLESS_ZERO(user, query_timeout, global),
        .idle_transaction_timeout = UNLESS_ZERO(user, idle_transaction_timeout, global),
        .transaction_timeout = UNLESS_ZERO(user, transaction_timeout, global),
    };
    if (limits.pool_size > 0 && limits.min_pool_size > limits.pool_size)
        limits.min_pool_size = limits.pool_size;
    return limits;
}

struct client_limits config_client_limits(const struct config *config, const struct config_database *database,
                                          const char *login_name)
{
    const struct config_settings *global = &config->settings;
    const struct config_user *user = user_or_none(config, login_name);
    if (database == NULL)
        database = &no_database;

    return (struct client_limits){
        .max_db_client_connections = UNLESS_ZERO(database, max_db_client_connections, global),
        .max_user_client_connections = UNLESS_ZERO(user, max_user_client_connections, global),
        .client_idle_timeout = UNLESS_ZERO(user, client_idle_timeout, global),
    };
}

struct auth_source config_auth_source(const struct config *config, const struct config_database *database)
{
    const struct config_settings *global = &config->settings;
    if (database == NULL)
        database = &no_database;

    return (struct auth_source){
        .user = IF_GIVEN(database, auth_user, global->auth_user),
        .query = IF_GIVEN(database, auth_query, global->auth_query),
        .dbname = IF_GIVEN(database, auth_dbname, global->auth_dbname),
    };
}

static bool keeps_connections(const struct key_table *table, const void *before, const void *after)
{
    for (const struct key *key = table->keys; key < table->keys + table->count; key++) {
        if (key->applies == APPLIES_RECONNECT &&
            !value_equal(key, key_field(key, before), key_field(key, after)))
            return false;
    }
    return true;
}

bool config_same_target(const struct config_database *before, const struct config_database *after)
{
    return keeps_connections(&database_keys, before, after);
}

bool config_same_server_tls(const struct config *before, const struct config *after)
{
    return keeps_connections(&setting_keys, &before->settings, &after->settings);
}

const char *config_check_query(const struct config *config)
{
    const char *query = config->settings.server_check_query;
    return query != NULL && strcmp(query, "<empty>") == 0 ? "" : query;
}
