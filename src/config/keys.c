#include "keys.h"

#include <assert.h>
#include <limits.h>
#include <string.h>

#include "config/rules.h"
#include "text.h"
#include "value.h"

#define NO_EFFECT "No effect: "
#define ANY INT_MAX
#define COLUMNS(name_, type_, default_, least_, most_, applies_, help_)                              \
    .name = #name_, .default_text = (default_), .help = (help_), .offset = offsetof(RECORD, name_),  \
    .flag_offset = offsetof(RECORD, has.name_), .type = TYPE_##type_, .applies = APPLIES_##applies_, \
    .least = (least_), .most = (most_),                                                              \
    .is_global = __builtin_types_compatible_p(RECORD, struct config_settings)
#define KEY(...) {COLUMNS(__VA_ARGS__)},
#define CONDITION KEY
#define ACTION(...) {COLUMNS(__VA_ARGS__), .is_action = true},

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

static const struct key peer[] = {
#define RECORD struct config_peer
#include "config/peer_keys.def"
#undef RECORD
};

static const struct key rule[] = {
#define RECORD struct config_rule
#include "config/rule_keys.def"
#undef RECORD
};

const struct key_table setting_keys = {"setting", "pgbouncer", settings, COUNT_OF(settings)};
const struct key_table database_keys = {"database key", "databases", database, COUNT_OF(database)};
const struct key_table user_keys = {"user key", "users", user, COUNT_OF(user)};
const struct key_table peer_keys = {"peer key", "peers", peer, COUNT_OF(peer)};
const struct key_table rule_keys = {"rule key", "rules", rule, COUNT_OF(rule)};

const struct key *key_find(const struct key_table *table, const char *name)
{
    if (table == &database_keys && strcasecmp(name, "reserve_pool") == 0)
        name = "reserve_pool_size";
    if (table == &setting_keys && strcasecmp(name, "service_name") == 0)
        name = "job_name";
    for (size_t i = 0; i < table->count; i++) {
        if (strcasecmp(name, table->keys[i].name) == 0)
            return &table->keys[i];
    }
    return NULL;
}

struct nearest key_nearest(const struct key_table *table, struct place place, const char *name)
{
    struct nearest nearest = {.word = name};
    if (place.diagnostics->errors >= MAX_DIAGNOSTICS)
        return nearest;
    for (size_t i = 0; i < table->count; i++)
        nearest_consider(&nearest, table->keys[i].name);
    return nearest;
}

const struct key *record_set(const struct key_table *table, void *record, struct place place,
                             const char *name, const char *value)
{
    const struct key *key = key_find(table, name);
    if (key == NULL) {
        report_error(place, "unknown parameter: %s/%s%s", table->section, quotable(name),
                     key_nearest(table, place, name).hint);
        return NULL;
    }
    /* PgBouncer's own mark for a number that an entry does not give. */
    if (!key->is_global && key->type == TYPE_COUNT && key->least == 0 && strcmp(value, "-1") == 0) {
        *(int *)key_field(key, record) = 0;
        *key_flag(key, record) = false;
        return key;
    }
    if (!value_parse(key, key_field(key, record), place, value))
        return NULL;
    *key_flag(key, record) = true;
    if (strncmp(key->help, NO_EFFECT, strlen(NO_EFFECT)) == 0)
        report(place, LEVEL_LOG, "%s has no effect in pgcarpool: %s", key->name,
               key->help + strlen(NO_EFFECT));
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
}

void record_copy(const struct key_table *table, void *record, const void *source)
{
    for (const struct key *key = table->keys; key < table->keys + table->count; key++) {
        value_copy(key, key_field(key, record), key_field(key, source));
        *key_flag(key, record) = *key_flag(key, source);
    }
}

void record_free_fields(const struct key_table *table, void *record)
{
    for (const struct key *key = table->keys; key < table->keys + table->count; key++)
        value_free(key, key_field(key, record));
}
