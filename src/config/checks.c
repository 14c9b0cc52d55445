/* Settings that are valid alone, but not together. */
#include "hba_rules.h"
#include "user_list.h"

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

void check_settings(const struct builder *builder)
{
    const struct config_settings *settings = &builder->config->settings;
    const char *needed = needed_for_auth_type(settings);
    if (needed != NULL)
        report_error(builder_place_of(builder, "auth_type"), "auth_type = %s needs %s",
                     auth_type_name(settings->auth_type), needed);
    if (settings->auth_dbname != NULL && config_is_console(settings->auth_dbname))
        report_error(builder_place_of(builder, "auth_dbname"),
                     "cannot use the reserved \"%s\" database as an auth_dbname", settings->auth_dbname);
}

static void warn_if_unusable(const struct builder *builder, const struct config_database *database)
{
    const struct config *config = builder->config;
    if (database->host == NULL && config->settings.unix_socket_dir == NULL)
        report_warning(builder_place_of(builder, "unix_socket_dir"),
                       "database \"%s\" cannot be reached: it has no host, and unix_socket_dir is empty",
                       database->name);
    if (database->user == NULL && config->settings.auth_type == AUTH_ANY)
        report_warning(builder_place_of(builder, "auth_type"),
                       "database \"%s\" cannot be used: auth_type = any needs a user in its entry",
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
    for (const struct config_database *database = NULL;
         (database = config_next_database(config, database));) {
        warn_if_unusable(builder, database);
        has_auth_user |= database->auth_user != NULL;
    }
    if (config->fallback != NULL) {
        warn_if_unusable(builder, config->fallback);
        has_auth_user |= config->fallback->auth_user != NULL;
    }

    if (config->hba != NULL && config->hba->count == 0)
        report_warning(builder_place_of(builder, "auth_hba_file"),
                       "no client can log in: auth_hba_file has no rules");
    else if (!has_auth_user && config->settings.auth_file == NULL && user_list_is_empty(config->user_list) &&
             !admits_unknown_users(config))
        report_warning(builder_place_of(builder, "auth_type"),
                       "no client can log in: neither auth_file nor auth_user is set");
}
