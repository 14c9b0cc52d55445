#include "keys.h"

#include <assert.h>
#include <limits.h>
#include <string.h>

#include "text.h"
#include "value.h"

#define ANY INT_MAX
#define KEY(name_, type_, default_, least_, most_, applies_, help_)  \
    {.name = #name_,                                                 \
     .default_text = (default_),                                     \
     .help = (help_),                                                \
     .offset = offsetof(RECORD, name_),                              \
     .flag_offset = offsetof(RECORD, has.name_),                     \
     .type = TYPE_##type_,                                           \
     .applies = APPLIES_##applies_,                                  \
     .least = (least_),                                              \
     .most = (most_),                                                \
     .c_notation = _Generic((RECORD *)NULL, struct config_settings * \
                            : true, default                          \
                            : false)},

static const struct key settings[] = {
#define RECORD struct config_settings
#include "config/settings.def"
#undef RECORD
};

static const struct key database[] = {
#define RECORD struct config_database
#include "config/database_keys.def"
#undef RECORD
};

static const struct key user[] = {
#define RECORD struct config_user
#include "config/user_keys.def"
#undef RECORD
};

#define OFF "0 off false no"

static const struct foreign_key foreign_settings[] = {
    {"job_name", .needless = "it names a Windows service"},
    {"pkt_buf", .needless = "buffers size themselves"},
    {"sbuf_loopcnt", .needless = "every ready connection is served once in each turn"},
    {"service_name", .needless = "it names a Windows service"},
    {"track_extra_parameters", .needless = "every parameter is tracked"},

    {"auth_dbname", .harmless = ""},
    {"auth_hba_file", .harmless = ""},
    {"auth_ident_file", .harmless = ""},
    {"auth_ldap_options", .harmless = ""},
    {"auth_query", .harmless = ""},
    {"auth_user", .harmless = ""},
    {"client_tls13_ciphers", .harmless = ""},
    {"client_tls_ca_file", .harmless = ""},
    {"client_tls_cert_file", .harmless = ""},
    {"client_tls_ciphers", .harmless = "default"},
    {"client_tls_dheparams", .harmless = "auto"},
    {"client_tls_ecdhcurve", .harmless = "auto"},
    {"client_tls_key_file", .harmless = ""},
    {"client_tls_protocols", .harmless = "secure"},
    {"client_tls_sslmode", .harmless = "disable"},
    {"dns_zone_check_period", .harmless = "0"},
    {"peer_id", .harmless = "0"},
    {"server_tls13_ciphers", .harmless = ""},
    {"server_tls_ca_file", .harmless = ""},
    {"server_tls_cert_file", .harmless = ""},
    {"server_tls_ciphers", .harmless = "default"},
    {"server_tls_key_file", .harmless = ""},
    {"server_tls_protocols", .harmless = "secure"},
    {"server_tls_sslmode", .harmless = "disable"},
    {"suspend_timeout", .harmless = "10"},
    {"syslog", .harmless = OFF},
    {"syslog_facility", .harmless = "daemon"},
    {"syslog_ident", .harmless = "pgbouncer"},
};

static const struct foreign_key foreign_database[] = {
    {"auth_dbname", .harmless = ""},
    {"auth_query", .harmless = ""},
    {"auth_user", .harmless = ""},
    {"load_balance_hosts", .harmless = "disable"},
};

const struct key_table setting_keys = {"setting", settings, COUNT_OF(settings), foreign_settings,
                                       COUNT_OF(foreign_settings)};
const struct key_table database_keys = {"database key", database, COUNT_OF(database), foreign_database,
                                        COUNT_OF(foreign_database)};
const struct key_table user_keys = {"user key", user, COUNT_OF(user), NULL, 0};

const struct key *key_find(const struct key_table *table, const char *name)
{
    if (table == &database_keys && strcasecmp(name, "reserve_pool") == 0)
        name = "reserve_pool_size";
    for (size_t i = 0; i < table->count; i++) {
        if (strcasecmp(name, table->keys[i].name) == 0)
            return &table->keys[i];
    }
    return NULL;
}

static const struct foreign_key *find_foreign(const struct key_table *table, const char *name)
{
    for (size_t i = 0; i < table->foreign_count; i++) {
        if (strcasecmp(name, table->foreign[i].name) == 0)
            return &table->foreign[i];
    }
    return NULL;
}

bool key_is_known(const struct key_table *table, const char *name)
{
    return key_find(table, name) != NULL || find_foreign(table, name) != NULL;
}

static void report_foreign(const struct foreign_key *key, struct place place, const char *value)
{
    if (key->needless != NULL)
        report(place, LEVEL_LOG, "%s has no effect in pgcarpool: %s", key->name, key->needless);
    else if (*value != '\0' && !is_one_of(value, key->harmless))
        report_error(place, "%s is not implemented yet%s%.*s", key->name,
                     *key->harmless != '\0' ? "; remove it or set it to " : "",
                     (int)strcspn(key->harmless, " "), key->harmless);
}

struct nearest key_nearest(const struct key_table *table, struct place place, const char *name)
{
    struct nearest nearest = {.word = name};
    if (place.diagnostics->errors >= MAX_DIAGNOSTICS)
        return nearest;
    for (size_t i = 0; i < table->count; i++)
        nearest_consider(&nearest, table->keys[i].name);
    for (size_t i = 0; i < table->foreign_count; i++)
        nearest_consider(&nearest, table->foreign[i].name);
    return nearest;
}

const struct key *record_set(const struct key_table *table, void *record, struct place place,
                             const char *name, const char *value)
{
    const struct key *key = key_find(table, name);
    if (key == NULL) {
        const struct foreign_key *foreign = find_foreign(table, name);
        if (foreign != NULL)
            report_foreign(foreign, place, value);
        else
            report_error(place, "unknown %s \"%s\"%s", table->noun, quotable(name),
                         key_nearest(table, place, name).hint);
        return NULL;
    }
    if (!value_parse(key, key_field(key, record), place, value))
        return NULL;
    *key_flag(key, record) = true;
    return key;
}

void record_set_defaults(const struct key_table *table, void *record)
{
    struct config_diagnostics faults = {0};
    for (const struct key *key = table->keys; key < table->keys + table->count; key++) {
        if (key->default_text != NULL)
            value_parse(key, key_field(key, record), (struct place){&faults, "default", 0},
                        key->default_text);
    }
    assert(faults.count == 0);
    config_diagnostics_free(&faults);
}

void record_free_fields(const struct key_table *table, void *record)
{
    for (const struct key *key = table->keys; key < table->keys + table->count; key++)
        value_free(key, key_field(key, record));
}
