/* The types that a row of the settings tables can name, and the C type of each. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum pool_mode {
    POOL_SESSION,
    POOL_TRANSACTION,
    POOL_STATEMENT,
};

enum auth_type {
    AUTH_ANY,
    AUTH_TRUST,
    AUTH_PLAIN,
    AUTH_MD5,
    AUTH_SCRAM,
    AUTH_CERT,
    AUTH_HBA,
    AUTH_LDAP,
    AUTH_PAM,
    AUTH_PASSTHROUGH,
    AUTH_PEER, /* this and the next are for HBA rules only */
    AUTH_REJECT,
    AUTH_OWN_UID, /* a Unix socket peer with the process's uid, under any name; no file can ask for it */
};

enum sslmode {
    SSLMODE_DISABLE,
    SSLMODE_ALLOW,
    SSLMODE_PREFER,
    SSLMODE_REQUIRE,
    SSLMODE_VERIFY_CA,
    SSLMODE_VERIFY_FULL,
};

enum channel_binding {
    BINDING_DISABLE,
    BINDING_PREFER,
    BINDING_REQUIRE,
};

enum pool_sizing {
    SIZING_FIXED,
    SIZING_ADAPTIVE,
};

enum load_balance {
    BALANCE_ROUND_ROBIN,
    BALANCE_DISABLE,
};

enum read_routing {
    READS_ON_PRIMARY,
    READS_ON_REPLICAS,
};

enum read_consistency {
    CONSISTENCY_GLOBAL,
    CONSISTENCY_CLIENT,
    CONSISTENCY_EVENTUAL,
};

enum log_format {
    LOG_AS_TEXT,
    LOG_AS_JSON,
};

struct connection_budget {
    int amount;      /* 0 = off */
    bool is_percent; /* of the server's max_connections */
};

struct name_list {
    char **names;
    size_t count;
    char *text; /* as it was written; NULL when empty */
};

#define CONFIG_TYPE_BOOL bool
#define CONFIG_TYPE_COUNT int
#define CONFIG_TYPE_FILE_MODE int
#define CONFIG_TYPE_DURATION uint64_t /* microseconds */
#define CONFIG_TYPE_SIZE uint64_t     /* bytes */
#define CONFIG_TYPE_TEXT char *       /* NULL when empty, like the next four */
#define CONFIG_TYPE_SQL char *
#define CONFIG_TYPE_HOST char *
#define CONFIG_TYPE_CLUSTER char *
#define CONFIG_TYPE_SECRET char *
#define CONFIG_TYPE_LIST struct name_list
#define CONFIG_TYPE_PHRASES struct name_list /* which only commas separate */
#define CONFIG_TYPE_POOL_MODE enum pool_mode
#define CONFIG_TYPE_AUTH_TYPE enum auth_type
#define CONFIG_TYPE_SSLMODE enum sslmode
#define CONFIG_TYPE_BINDING enum channel_binding
#define CONFIG_TYPE_SIZING enum pool_sizing
#define CONFIG_TYPE_BALANCE enum load_balance
#define CONFIG_TYPE_ROUTING enum read_routing
#define CONFIG_TYPE_CONSISTENCY enum read_consistency
#define CONFIG_TYPE_LOG_FORMAT enum log_format
#define CONFIG_TYPE_BUDGET struct connection_budget

/* In microseconds, from seconds or a number with one of PostgreSQL's units. NAN if it is neither. */
double duration_of(const char *text);
const char *pool_mode_name(enum pool_mode mode);
const char *auth_type_name(enum auth_type type);
const char *channel_binding_name(enum channel_binding binding);
const char *load_balance_name(enum load_balance balance);
bool name_list_contains(const struct name_list *list, const char *name);
/* Ignores ASCII letter case, as PostgreSQL does in the names of parameters. */
bool name_list_contains_nocase(const struct name_list *list, const char *name);
