#include "builtin.h"

#include <stdlib.h>

struct listed {
    const char *name; /* a final '*' matches any ending */
    uint32_t effects;
};

enum {
    HARMLESS = 0,
    ACTS_ON_HOST = SQL_WRITES | SQL_PRIMARY_ONLY, /* and a standby would let it */
};

/* The first match counts. The catalog supplies volatility for the rest: a volatile built-in that is missing
 * here may do anything. */
static const struct listed functions[] = {
    {"nextval", SQL_WRITES | SQL_ADVANCES_SEQUENCE},
    {"setval", SQL_WRITES | SQL_ADVANCES_SEQUENCE},
    {"currval", SQL_READS_SEQUENCE},
    {"lastval", SQL_READS_SEQUENCE},
    {"setseed", SQL_OPAQUE},
    {"set_config", SQL_SETS_ANY | SQL_SETS_LOCAL | SQL_SETS_PARSING},
    {"current_setting", SQL_BACKEND_BOUND},
    {"pg_notify", SQL_WRITES | SQL_NOTIFIES},
    {"pg_listening_channels", SQL_UNLISTENS},
    {"pg_advisory_lock", SQL_WRITES | SQL_ADVISORY_LOCKS},
    {"pg_advisory_lock_shared", SQL_WRITES | SQL_ADVISORY_LOCKS},
    {"pg_try_advisory_lock", SQL_WRITES | SQL_ADVISORY_LOCKS},
    {"pg_try_advisory_lock_shared", SQL_WRITES | SQL_ADVISORY_LOCKS},
    {"pg_advisory_unlock*", SQL_RELEASES},
    {"pg_advisory_xact_lock*", ACTS_ON_HOST},
    {"pg_try_advisory_xact_lock*", ACTS_ON_HOST},

    /* They run a query, or read a view, that a string names. */
    {"query_to_xml*", SQL_ANYTHING},
    {"cursor_to_xml*", SQL_ANYTHING},
    {"table_to_xml*", SQL_ANYTHING},
    {"schema_to_xml*", SQL_ANYTHING},
    {"database_to_xml*", SQL_ANYTHING},
    {"ts_stat", SQL_ANYTHING},
    {"ts_rewrite", SQL_ANYTHING},

    {"pg_backup_*", SQL_WRITES | SQL_OPAQUE},
    {"pg_start_backup", SQL_WRITES | SQL_OPAQUE},
    {"pg_stop_backup", SQL_WRITES | SQL_OPAQUE},
    {"pg_replication_origin_*", SQL_WRITES | SQL_OPAQUE},
    {"pg_create_logical_replication_slot", SQL_WRITES | SQL_OPAQUE},
    {"pg_create_physical_replication_slot", SQL_WRITES | SQL_OPAQUE},

    {"txid_current", SQL_WRITES},
    {"pg_current_xact_id", SQL_WRITES},
    {"pg_export_snapshot", SQL_WRITES},
    {"pg_cancel_backend", ACTS_ON_HOST},
    {"pg_terminate_backend", ACTS_ON_HOST},
    {"pg_reload_conf", ACTS_ON_HOST},
    {"pg_switch_wal", SQL_WRITES},
    {"pg_stat_reset*", ACTS_ON_HOST},
    {"pg_logical_emit_message", SQL_WRITES},
    {"lo_close", SQL_WRITES},
    {"lo_creat", SQL_WRITES},
    {"lo_create", SQL_WRITES},
    {"lo_export", ACTS_ON_HOST},
    {"lo_from_bytea", SQL_WRITES},
    {"lo_import", SQL_WRITES},
    {"lo_lseek*", SQL_WRITES},
    {"lo_open", SQL_WRITES},
    {"lo_put", SQL_WRITES},
    {"lo_tell*", SQL_WRITES},
    {"lo_truncate*", SQL_WRITES},
    {"lo_unlink", SQL_WRITES},
    {"loread", SQL_WRITES},
    {"lowrite", SQL_WRITES},

    {"pg_backend_pid", SQL_BACKEND_BOUND},
    {"pg_blocking_pids", SQL_BACKEND_BOUND},
    {"pg_lock_status", SQL_BACKEND_BOUND},
    {"pg_show_all_settings", SQL_BACKEND_BOUND},
    {"pg_is_in_recovery", SQL_BACKEND_BOUND},
    {"pg_is_wal_replay_paused", SQL_BACKEND_BOUND},
    {"pg_current_wal_*", SQL_BACKEND_BOUND},
    {"pg_last_wal_*", SQL_BACKEND_BOUND},
    {"pg_last_xact_replay_timestamp", SQL_BACKEND_BOUND},
    {"pg_control_*", SQL_BACKEND_BOUND},
    {"pg_stat_get_*", SQL_BACKEND_BOUND},
    {"pg_stat_clear_snapshot", SQL_BACKEND_BOUND},
    {"pg_stat_file", SQL_BACKEND_BOUND},
    {"pg_ls_*", SQL_BACKEND_BOUND},
    {"pg_read_file", SQL_BACKEND_BOUND},
    {"pg_read_binary_file", SQL_BACKEND_BOUND},
    {"pg_notification_queue_usage", SQL_BACKEND_BOUND},
    {"pg_sequence_last_value", SQL_BACKEND_BOUND},
    {"pg_get_sequence_data", SQL_BACKEND_BOUND},
    {"pg_xact_status", SQL_BACKEND_BOUND},
    {"txid_status", SQL_BACKEND_BOUND},
    {"inet_client_*", SQL_BACKEND_BOUND},
    {"inet_server_*", SQL_BACKEND_BOUND},
    {"current_query", SQL_BACKEND_BOUND},

    {"random", HARMLESS},
    {"random_normal", HARMLESS},
    {"array_sample", HARMLESS},
    {"array_shuffle", HARMLESS},
    {"gen_random_uuid", HARMLESS},
    {"uuidv4", HARMLESS},
    {"uuidv7", HARMLESS},
    {"clock_timestamp", HARMLESS},
    {"timeofday", HARMLESS},
    {"age", HARMLESS},
    {"current_schema", HARMLESS},
    {"current_schemas", HARMLESS},
    {"lo_get", HARMLESS},
    {"pg_sleep*", HARMLESS},
    {"pg_trigger_depth", HARMLESS},
    {"pg_get_viewdef", HARMLESS},
    {"pg_partition_ancestors", HARMLESS},
    {"pg_partition_tree", HARMLESS},
    {"pg_database_size", HARMLESS},
    {"pg_indexes_size", HARMLESS},
    {"pg_relation_size", HARMLESS},
    {"pg_table_size", HARMLESS},
    {"pg_tablespace_size", HARMLESS},
    {"pg_total_relation_size", HARMLESS},
    {"pg_xact_commit_timestamp", HARMLESS},
    {"suppress_redundant_updates_trigger", HARMLESS},
    {"tsvector_update_trigger*", HARMLESS},
};

/* As "library/symbol". Only a superuser can install a library, so its name can be believed. */
static const struct listed libraries[] = {
    {"pg_trgm/set_limit", SQL_SETS_ANY},
    {"pg_trgm/*", HARMLESS},
    {"uuid-ossp/*", HARMLESS},
    {"pgcrypto/*", HARMLESS},
    {"unaccent/*", HARMLESS},
    {"citext/*", HARMLESS},
    {"hstore/*", HARMLESS},
    {"ltree/*", HARMLESS},
    {"_int/*", HARMLESS},
    {"btree_gist/*", HARMLESS},
    {"moddatetime/*", HARMLESS},
    {"insert_username/*", HARMLESS},
    {"autoinc/*", SQL_WRITES | SQL_ADVANCES_SEQUENCE},
    {"tcn/*", SQL_WRITES | SQL_NOTIFIES},
    {"lo/*", SQL_WRITES},
    {"pg_stat_statements/pg_stat_statements_reset*", ACTS_ON_HOST},
    {"pg_stat_statements/*", SQL_BACKEND_BOUND},
    /* What a foreign table does happens in another server's session, or in a program. */
    {"postgres_fdw/postgres_fdw_handler", SQL_WRITES},
    {"file_fdw/file_fdw_handler", SQL_WRITES},
    /* These run queries that their arguments describe. */
    {"tablefunc/*", SQL_ANYTHING},
    {"pgxml/xpath_table", SQL_ANYTHING},
    {"refint/*", SQL_ANYTHING},
};

/* Whatever is missing here, and is not immutable, is unsteady. */
static const char *const steady_functions[] = {
    "array_to_*",
    "concat*",
    "convert*",
    "current_database",
    "current_schema*",
    "current_setting",
    "current_user",
    "date",
    "date_*",
    "enum_*",
    "extract",
    "format",
    "generate_series",
    "get_current_ts_config",
    "has_*",
    "in_range",
    "json*",
    "length",
    "make_timestamptz",
    "money",
    "numeric",
    "overlaps",
    "pg_column_size",
    "pg_has_role",
    "pg_typeof",
    "phraseto_tsquery",
    "plainto_tsquery",
    "quote_*",
    "row_security_active",
    "row_to_json",
    "session_user",
    "time",
    "timestamp*",
    "timezone",
    "to_char",
    "to_date",
    "to_json*",
    "to_number",
    "to_timestamp",
    "to_tsquery",
    "to_tsvector",
    "ts_headline",
    "websearch_to_tsquery",
    "xml",
    "xml_is_well_formed",
};

static const char *const steady_libraries[] = {"pg_trgm", "unaccent", "citext", "hstore", "ltree", "_int"};

static bool matches(const char *pattern, const char *name)
{
    for (; *pattern == *name; pattern++, name++)
        if (*name == '\0')
            return true;
    return *pattern == '*';
}

static bool look_up(const struct listed *list, size_t count, const char *name, uint32_t *effects)
{
    for (size_t i = 0; i < count; i++) {
        if (matches(list[i].name, name)) {
            *effects = list[i].effects;
            return true;
        }
    }
    return false;
}

bool builtin_effects(const char *name, uint32_t *effects)
{
    return look_up(functions, COUNT_OF(functions), name, effects);
}

static bool matches_any(const char *const *patterns, size_t count, const char *name)
{
    while (count > 0 && !matches(patterns[count - 1], name))
        count--;
    return count > 0;
}

bool builtin_is_steady(const char *name)
{
    return matches_any(steady_functions, COUNT_OF(steady_functions), name);
}

static const char *without_directory(const char *library)
{
    const char *slash = strrchr(library, '/');
    return slash ? slash + 1 : library;
}

bool library_is_steady(const char *library)
{
    return matches_any(steady_libraries, COUNT_OF(steady_libraries), without_directory(library));
}

uint32_t library_effects(const char *library, const char *symbol)
{
    char *name = xasprintf("%s/%s", without_directory(library), symbol);
    uint32_t effects = SQL_WRITES | SQL_OPAQUE;
    look_up(libraries, COUNT_OF(libraries), name, &effects);
    free(name);
    return effects;
}

bool setting_is_backend_bound(struct bytes name)
{
    static const char *const names[] = {
        "default_transaction_read_only", "transaction_read_only", "in_hot_standby", "application_name", "all",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (spells(name.data, name.size, names[i]))
            return true;
    return false;
}

bool sql_setting_affects_parsing(const char *name)
{
    static const char *const names[] = {
        "array_nulls",
        "backslash_quote",
        "client_encoding",
        "datestyle",
        "intervalstyle",
        "lc_monetary",
        "standard_conforming_strings",
        "timezone",
        "timezone_abbreviations",
        "transform_null_equals",
        "xmloption",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcasecmp(name, names[i]) == 0)
            return true;
    return false;
}
