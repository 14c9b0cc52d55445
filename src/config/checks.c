/* Settings that are valid alone, but not together. */
#include "access/hba_rules.h"
#include "access/user_list.h"
#include "config/http_listen.h"
#include "snapshot.h"
#include "text.h"

bool auth_type_is_built(enum auth_type type)
{
    switch (type) {
#ifndef HAVE_LDAP
    case AUTH_LDAP:
        return false;
#endif
#ifndef HAVE_PAM
    case AUTH_PAM:
        return false;
#endif
    default:
        return true;
    }
}

/* NULL if nothing is lacking. */
static const char *needed_for_auth_type(const struct config_settings *settings)
{
    enum auth_type type = settings->auth_type;
    if (!auth_type_is_built(type))
        return "a pgcarpool that was built with it";
    if (type == AUTH_CERT &&
        (settings->client_tls_sslmode != SSLMODE_VERIFY_FULL || settings->client_tls_ca_file == NULL))
        return "client_tls_sslmode = verify-full and client_tls_ca_file";
    if (type == AUTH_HBA && settings->auth_hba_file == NULL)
        return "auth_hba_file";
    return type == AUTH_LDAP && settings->auth_ldap_options == NULL ? "auth_ldap_options" : NULL;
}

static void refuse_keys(const struct config_database *database, struct place place, const char *names,
                        const char *reason)
{
    for (const struct key *key = database_keys.keys; key < database_keys.keys + database_keys.count; key++) {
        if (*key_flag(key, database) && is_one_of(key->name, names))
            report_error(place, "%s has no effect in database \"%s\", which has %s", key->name,
                         database->name, reason);
    }
}

static void check_monitoring(const struct builder *builder, const struct config_database *database)
{
    struct place place = builder_place_at(builder, &database->origin);
    struct monitoring monitoring = config_monitoring(builder->config, database);
    bool has_budget = monitoring.budget.amount > 0;
    if (database->cluster != NULL)
        refuse_keys(database, place, "load_balance_hosts", "a cluster");
    else
        refuse_keys(database, place, "read_routing read_consistency max_replica_lag replica_wait",
                    "no cluster");
    if (database->cluster == NULL && !has_budget) {
        refuse_keys(database, place,
                    "monitor_user monitor_password monitor_dbname monitor_interval monitor_timeout",
                    "neither a cluster nor a connection_budget");
    } else if (database->hosts.count > 1 && has_budget) {
        report_error(place, "database \"%s\" has a list of hosts, so it needs connection_budget=off",
                     database->name);
    } else if (monitoring.user == NULL || monitoring.dbname == NULL) {
        report_error(place, "database \"%s\" needs %s for its %s", database->name,
                     monitoring.user == NULL ? "monitor_user" : "monitor_dbname",
                     database->cluster != NULL ? "cluster" : "connection_budget");
    } else if (monitoring.interval == 0 || monitoring.timeout == 0) {
        report_error(place, "database \"%s\" needs a %s above 0", database->name,
                     monitoring.interval == 0 ? "monitor_interval" : "monitor_timeout");
    }
}

static const char *http_listen_problem(const char *text)
{
#ifdef HAVE_HTTP
    return http_listen_parse(&(struct http_listen){0}, text);
#else
    (void)text;
    return "this pgcarpool was built without libmicrohttpd";
#endif
}

void check_settings(const struct builder *builder)
{
    const struct config_settings *settings = &builder->config->settings;
    const char *needed = needed_for_auth_type(settings);
    if (needed != NULL)
        report_error(builder_place_of(builder, "auth_type"), "auth_type = %s needs %s",
                     auth_type_name(settings->auth_type), needed);
    const char *problem = settings->http_listen ? http_listen_problem(settings->http_listen) : NULL;
    if (problem != NULL)
        report_error(builder_place_of(builder, "http_listen"), "cannot use http_listen: %s", problem);
    if (settings->auth_dbname != NULL && config_is_console(settings->auth_dbname))
        report_error(builder_place_of(builder, "auth_dbname"),
                     "cannot use the reserved \"%s\" database as an auth_dbname", settings->auth_dbname);
    for (const struct config_database *database = NULL;
         (database = snapshot_next_entry(builder->config, database));)
        check_monitoring(builder, database);
}

static void warn_if_unusable(const struct builder *builder, const struct config_database *database)
{
    const struct config *config = builder->config;
    if (database->host == NULL && database->cluster == NULL && config->settings.unix_socket_dir == NULL)
        report_warning(builder_place_of(builder, "unix_socket_dir"),
                       "database \"%s\" cannot be reached: it has no host, and unix_socket_dir is empty",
                       database->name);
    if (database->user == NULL && config->settings.auth_type == AUTH_ANY)
        report_warning(builder_place_of(builder, "auth_type"),
                       "database \"%s\" cannot be used: auth_type = any needs a user in its entry",
                       database->name);
    if (database->cluster != NULL && config_routing(config, database).read_routing == READS_ON_REPLICAS &&
        config_pool_limits(config, database, database->user).pool_mode == POOL_SESSION)
        report_warning(builder_place_at(builder, &database->origin),
                       "database \"%s\" reads from replicas only with pool_mode = transaction or statement",
                       database->name);

    struct auth_source source = config_auth_source(config, database);
    if (source.user != NULL && source.dbname != NULL &&
        (config_is_console(source.dbname) ||
         (config->fallback == NULL && config_database(config, source.dbname) == NULL)))
        report_warning(builder->source,
                       "database \"%s\" cannot look up users: auth_dbname \"%s\" has no entry",
                       database->name, source.dbname);
}

static bool needs_known_user(enum auth_type type)
{
    return type != AUTH_ANY && type != AUTH_OWN_UID && type != AUTH_LDAP && type != AUTH_PAM &&
           type != AUTH_PASSTHROUGH;
}

static bool admits_unknown_users(const struct config *config)
{
    for (size_t i = 0; config->hba != NULL && i < config->hba->count; i++) {
        if (!needs_known_user(config->hba->rules[i].method.type))
            return true;
    }
    return !needs_known_user(config->settings.auth_type);
}

void warn_of_dead_ends(const struct builder *builder)
{
    const struct config *config = builder->config;
    bool has_auth_user = config->settings.auth_user != NULL;
    for (const struct config_database *database = NULL; (database = snapshot_next_entry(config, database));) {
        warn_if_unusable(builder, database);
        has_auth_user |= database->auth_user != NULL;
    }

    if (config->hba != NULL && config->hba->count == 0)
        report_warning(builder_place_of(builder, "auth_hba_file"),
                       "no client can log in: auth_hba_file has no rules");
    else if (!has_auth_user && config->settings.auth_file == NULL && user_list_is_empty(config->user_list) &&
             !admits_unknown_users(config))
        report_warning(builder_place_of(builder, "auth_type"),
                       "no client can log in: neither auth_file nor auth_user is set");
}
