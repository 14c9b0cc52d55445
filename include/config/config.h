/* The configuration: an immutable, reference-counted snapshot that any thread may read. Every pointer
 * that comes out of a snapshot lives as long as the snapshot. */
#pragma once

#include <stdatomic.h>
#include <stdio.h>

#include "config/diagnostics.h"
#include "config/ldap_options.h"
#include "config/values.h"
#include "util/hash.h"

#define CONFIG_MAX_DATABASE_NAME 63
#define CONFIG_MAX_USER_NAME 127
#define CONFIG_MAX_SECRET 2047
#define CONFIG_MAX_HOSTS 64

/* As SHOW and the log have it; see config_is_console. */
#define CONSOLE_NAME "pgbouncer"

struct cluster_member {
    char *name;
    int port;
    unsigned weight;
};

struct cluster_members {
    size_t count;
    struct cluster_member *items;
};

/* Where an entry was written. */
struct config_origin {
    char *file;
    size_t line;
};

/* Each of the next four structures has a field for every row of its table, and under `has` a flag of the
 * same name that tells whether the configuration gave a value. A field without value or default is zero. */
#define CONFIG_FIELD(name, type, ...) CONFIG_TYPE_##type name;
#define CONFIG_FLAG(name, ...) bool name;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the fields follow the table's order. */
struct config_settings {
#define KEY CONFIG_FIELD
#include "config/settings.def"
#undef KEY
    struct {
#define KEY CONFIG_FLAG
#include "config/settings.def"
#undef KEY
    } has;
};

/* `dbname` is NULL only in the fallback entry, where it means the name that the client asked for. With
 * neither `host` nor `cluster`, the server is at the Unix socket in unix_socket_dir. `password` is set only
 * along with `user`. */
struct config_database {
    char *name;
#define KEY CONFIG_FIELD
#include "config/database_keys.def"
#undef KEY
    struct {
#define KEY CONFIG_FLAG
#include "config/database_keys.def"
#undef KEY
    } has;
    struct name_list hosts;         /* the parts of `host` */
    struct cluster_members members; /* the parts of `cluster` */
    struct config_origin origin;
    UT_hash_handle hh;
};

struct config_user {
    char *name;
#define KEY CONFIG_FIELD
#include "config/user_keys.def"
#undef KEY
    struct {
#define KEY CONFIG_FLAG
#include "config/user_keys.def"
#undef KEY
    } has;
    UT_hash_handle hh;
};

/* `pool_size` is the value in force. */
struct config_peer {
    int id;
#define KEY CONFIG_FIELD
#include "config/peer_keys.def"
#undef KEY
    struct {
#define KEY CONFIG_FLAG
#include "config/peer_keys.def"
#undef KEY
    } has;
    UT_hash_handle hh;
};

struct config {
    /* `workers` is the resolved number, never 0. `conffile` is what a reload reads; it is NULL in a
     * snapshot made from a URL, which a reload keeps as it is. */
    struct config_settings settings;
    struct config_database *fallback; /* the `*` entry, or NULL */
    bool mostly_scram_secrets;        /* so an unknown user has to look like one with such a secret */
    bool has_plain_secrets;           /* so every name has to take as long as one with such a secret */
    const struct ldap_options *ldap;  /* from auth_ldap_options, or NULL */
    struct config_rule *rules;        /* in the order of the file; see config/rules.h */
    size_t rule_count;

    /* Private: use the functions below. */
    struct config_database *databases;
    struct config_user *users;
    struct config_peer *peers;
    struct user_list *user_list;
    struct hba_rules *hba;
    uint64_t rules_serial; /* of their loading */
    bool has_routes;
    bool has_rejections;
    char *shown_ldap_options;
    const struct config_database *url_login; /* the entry whose user may log in with its password */
    const struct config *loaded; /* after SET: the owner of the databases, the users and the rules */
    atomic_uint references;
};

/* Loading. These block on files, append to `diagnostics` whether or not they succeed, and return a
 * snapshot with one reference, or NULL if there was an error. */

enum config_auth_file {
    AUTH_FILE_REQUIRED, /* a check, or a reload that would lose users: a missing auth_file is an error */
    AUTH_FILE_MAY_BE_MISSING, /* a start: it is a warning */
};

/* Reads YAML if `path` ends in .yaml or .yml, otherwise ini. With `running`, a setting that needs a
 * restart keeps its running value, with a warning if the file has another. */
struct config *config_load(const char *path, const struct config *running, enum config_auth_file auth_file,
                           struct config_diagnostics *diagnostics);
/* Whether a command-line argument is a connection URL rather than a file. */
bool config_is_url(const char *argument);
/* One database entry, whose forced user is the URL's. Connects nowhere. */
struct config *config_from_url(const char *url, struct config_diagnostics *diagnostics);
/* The console's SET: a snapshot that differs from `running` in one setting. A file that the setting names
 * or brings into use is read. */
struct config *config_with_setting(const struct config *running, const char *name, const char *value,
                                   struct config_diagnostics *diagnostics);
/* The snapshot as it was before any SET: what a reload gives when there is no file to read. */
const struct config *config_as_loaded(const struct config *config);

/* Returns its argument. */
const struct config *config_retain(const struct config *config);
/* The last release frees the snapshot and wipes its secrets. NULL is allowed. */
void config_release(const struct config *config);

/* Look-ups, in constant time. Names are exact; NULL means that there is no such entry. */

/* Never gives the fallback entry. */
const struct config_database *config_database(const struct config *config, const char *name);
const struct config_user *config_user(const struct config *config, const char *name);
const struct config_peer *config_peer(const struct config *config, int id);
/* The user's text in auth_file. It may be "": a known user without a password. */
const char *config_secret(const struct config *config, const char *name);
/* Each name in [users] and in auth_file; one that is in both comes twice. */
void config_each_user_name(const struct config *config, void (*visit)(void *context, const char *name),
                           void *context);
/* Whether a database name is one of the console's, which no entry can have. */
bool config_is_console(const char *name);
/* Whether the user is in admin_users or stats_users. */
bool config_lists_console_user(const struct config *config, const char *name);

/* The entries in bytewise order of name, without the fallback. Pass NULL for the first; NULL ends. */
const struct config_database *config_next_database(const struct config *config,
                                                   const struct config_database *previous);
/* Likewise, in order of id. */
const struct config_peer *config_next_peer(const struct config *config, const struct config_peer *previous);

/* Values in force, after the user's entry, the database's entry and the global settings have had their
 * say in that order. For a limit or a timeout, 0 means none. */

struct pool_limits {
    enum pool_mode pool_mode;
    enum pool_sizing pool_sizing;
    int pool_size;
    int min_pool_size; /* at most pool_size, if that is a limit */
    int reserve_pool_size;
    int max_db_connections;
    int max_user_connections;
    int max_wait_queue;
    uint64_t server_lifetime; /* 0 = use a connection once */
    uint64_t query_timeout;
    uint64_t idle_transaction_timeout;
    uint64_t transaction_timeout;
};

struct client_limits {
    int max_db_client_connections;
    int max_user_client_connections;
    uint64_t client_idle_timeout;
};

/* Where the secret of a user who is not in auth_file comes from. Each is NULL if it is not set. */
struct auth_source {
    const char *user;
    const char *query;
    const char *dbname;
};

struct routing {
    enum read_routing read_routing;
    enum read_consistency read_consistency;
    uint64_t max_replica_lag;
    uint64_t replica_wait;
};

/* For an entry with a cluster or a budget, only `password` may be NULL, and neither time is 0. */
struct monitoring {
    const char *user;
    const char *password; /* in plain text */
    const char *dbname;
    uint64_t interval;
    uint64_t timeout;
    struct connection_budget budget;
};

/* `pool_user` is the forced user if there is one. A NULL database or name has no entry. */
struct pool_limits config_pool_limits(const struct config *config, const struct config_database *database,
                                      const char *pool_user);
struct client_limits config_client_limits(const struct config *config, const struct config_database *database,
                                          const char *login_name);
struct auth_source config_auth_source(const struct config *config, const struct config_database *database);
struct routing config_routing(const struct config *config, const struct config_database *database);
struct monitoring config_monitoring(const struct config *config, const struct config_database *database);
/* Whether server connections opened for one entry are right for the other. */
bool config_same_target(const struct config_database *before, const struct config_database *after);
/* Likewise for the TLS settings of two snapshots. The contents of their files do not count. */
bool config_same_server_tls(const struct config *before, const struct config *after);
/* The query that checks a server connection, which may be "", or NULL for no checks. */
const char *config_check_query(const struct config *config);

/* A row of SHOW CONFIG. NULL stands for SQL's NULL. */
struct config_row {
    const char *name;
    const char *value; /* may point into `scratch`, so do not copy the row */
    const char *default_value;
    bool changeable;
    char scratch[32];
};

/* Fills in the row with that index, counting from 0. Returns false past the last one. */
bool config_row(const struct config *config, size_t index, struct config_row *row);

/* Writes docs/settings.md. */
void config_write_reference(FILE *out);
