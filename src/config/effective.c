/* What is in force once entries and global settings are taken together. */
#include <string.h>

#include "access/user_list.h"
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
        .pool_sizing = IF_GIVEN(database, pool_sizing, global->pool_sizing),
        .pool_size = IF_GIVEN(user, pool_size, IF_GIVEN(database, pool_size, global->default_pool_size)),
        .min_pool_size = IF_GIVEN(database, min_pool_size, global->min_pool_size),
        .reserve_pool_size = IF_GIVEN(user, reserve_pool_size,
                                      IF_GIVEN(database, reserve_pool_size, global->reserve_pool_size)),
        .max_db_connections = UNLESS_ZERO(database, max_db_connections, global),
        .max_user_connections = UNLESS_ZERO(user, max_user_connections, global),
        .max_wait_queue = IF_GIVEN(database, max_wait_queue, global->max_wait_queue),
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

bool config_lists_console_user(const struct config *config, const char *name)
{
    return name_list_contains(&config->settings.admin_users, name) ||
           name_list_contains(&config->settings.stats_users, name);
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

struct routing config_routing(const struct config *config, const struct config_database *database)
{
    const struct config_settings *global = &config->settings;
    return (struct routing){
        .read_routing = IF_GIVEN(database, read_routing, global->read_routing),
        .read_consistency = IF_GIVEN(database, read_consistency, global->read_consistency),
        .max_replica_lag = IF_GIVEN(database, max_replica_lag, global->max_replica_lag),
        .replica_wait = IF_GIVEN(database, replica_wait, global->replica_wait),
    };
}

static const char *monitor_password(const struct config *config, const struct config_database *database,
                                    const char *user)
{
    if (database->monitor_password != NULL || user == NULL)
        return database->monitor_password;
    bool is_forced = database->password != NULL && strcmp(user, database->user) == 0;
    const char *secret = is_forced ? database->password : config_secret(config, user);
    return secret != NULL && is_plain_secret(secret) ? secret : NULL;
}

struct monitoring config_monitoring(const struct config *config, const struct config_database *database)
{
    const struct config_settings *global = &config->settings;
    const char *user =
        IF_GIVEN(database, monitor_user, global->monitor_user ? global->monitor_user : database->user);
    return (struct monitoring){
        .user = user,
        .password = monitor_password(config, database, user),
        .dbname = IF_GIVEN(database, monitor_dbname, global->monitor_dbname),
        .interval = IF_GIVEN(database, monitor_interval, global->monitor_interval),
        .timeout = IF_GIVEN(database, monitor_timeout, global->monitor_timeout),
        .budget = IF_GIVEN(database, connection_budget, global->connection_budget),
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
