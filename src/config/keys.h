/* The tables as data, and the records (settings, a database, a user, a peer, a rule) that they describe. */
#pragma once

#include "config/config.h"
#include "nearest.h"
#include "report.h"

enum value_type {
    TYPE_BOOL,
    TYPE_COUNT,
    TYPE_FILE_MODE,
    TYPE_DURATION,
    TYPE_SIZE,
    TYPE_TEXT,
    TYPE_SQL,
    TYPE_HOST,
    TYPE_CLUSTER,
    TYPE_SECRET,
    TYPE_LIST,
    TYPE_PHRASES,
    TYPE_BUDGET,
    TYPE_POOL_MODE,
    TYPE_AUTH_TYPE,
    TYPE_SSLMODE,
    TYPE_BINDING,
    TYPE_ROUTING,
    TYPE_CONSISTENCY,
    TYPE_LOG_FORMAT,
    TYPE_SIZING,
    TYPE_BALANCE,
};

enum applies {
    APPLIES_RELOAD,
    APPLIES_RECONNECT,
    APPLIES_RESTART,
};

struct key {
    const char *name;
    const char *default_text;
    const char *help;
    size_t offset;
    size_t flag_offset;
    enum value_type type;
    enum applies applies;
    int least;
    int most;
    bool is_global;
    bool is_action; /* of a rule */
};

struct key_table {
    const char *noun;
    const char *section;
    const struct key *keys;
    size_t count;
};

extern const struct key_table setting_keys;
extern const struct key_table database_keys;
extern const struct key_table user_keys;
extern const struct key_table peer_keys;
extern const struct key_table rule_keys;

/* Ignores letter case. NULL if the table has no such row. */
const struct key *key_find(const struct key_table *table, const char *name);
/* Spares itself the search once further errors at `place` are no longer shown. */
struct nearest key_nearest(const struct key_table *table, struct place place, const char *name);

static inline void *key_field(const struct key *key, const void *record)
{
    return (char *)record + key->offset;
}

/* The record's flag under `has`. */
static inline bool *key_flag(const struct key *key, const void *record)
{
    return (bool *)((char *)record + key->flag_offset);
}

/* The record must be all zeroes. */
void record_set_defaults(const struct key_table *table, void *record);
/* Reports whatever is wrong with the name or the value. Returns the key if the record took the value. */
const struct key *record_set(const struct key_table *table, void *record, struct place place,
                             const char *name, const char *value);
void record_copy(const struct key_table *table, void *record, const void *source);
void record_free_fields(const struct key_table *table, void *record);
