/* The running configuration, and the databases, users and pools that exist under it. Fields marked
 * "halted" change only while the control thread has halted the workers, so any thread reads them freely. */
#pragma once

#include "cluster/cluster.h"
#include "config/config.h"
#include "pool/stats.h"
#include "pool/trust.h"
#include "util/list.h"
#include "wire/error.h"

enum {
    /* Added to max_client_conn, this bounds what can be had without a password: connections, and pools. */
    ROOM_FOR_STRANGERS = 1000
};

struct database {
    UT_hash_handle hh;
    char *name;
    uint64_t name_hash;
    const struct config_database *entry; /* halted; NULL once removed from the configuration */
    unsigned generation;                 /* halted; server connections of an earlier one are obsolete */
    uint64_t paused_at;                  /* halted; 0 = not paused */
    uint64_t retargeted_at;              /* halted; when the entry last changed its server */
    uint64_t reconnected_at;             /* halted; when the generation last changed */
    uint64_t close_awaited_at;           /* halted; by the first WAIT_CLOSE since then, if that is later */
    struct cluster *cluster;             /* halted, like the next three; NULL if its hosts are not watched */
    uint64_t reclustered_at;
    struct routing routing;
    uint32_t target_hash; /* of its name on the server */
    bool disabled;        /* halted; to new clients */
    struct trust trust;
    struct cache_account *_Atomic cache_account; /* NULL until a client asks for the cache */
    _Atomic int password_checks;                 /* logins to its server that try a client's password */

    struct list pools;     /* these under the registry's lock */
    struct list connected; /* those of the pools that have a server connection */
    int clients;
    int guests; /* logins that are using its pools to be authenticated, and stand-ins */
    int servers;
    uint64_t last_used;
    bool provisional; /* made from the fallback for guests, none of whom has been admitted */

    struct stats past;          /* the control thread's: of pools that are gone */
    struct stats_mark marks[2]; /* the control thread's: the start of the last period and of this one */
};

struct user {
    UT_hash_handle hh;
    char *name;
    struct list pools; /* these under the registry's lock */
    struct list connected;
    int clients;   /* that logged in under this name */
    int stand_ins; /* for those */
    int servers;
    uint64_t client_idle_timeout; /* halted */
};

enum shutdown_mode {
    SHUTDOWN_NONE,
    SHUTDOWN_WAIT_FOR_CLIENTS,
    SHUTDOWN_WAIT_FOR_SERVERS,
};

struct registry {
    const struct config *config; /* these halted */
    unsigned configurations;
    uint64_t paused_at;
    enum shutdown_mode shutdown;
    uint64_t shutdown_at;
    bool is_leasing; /* another process is taking over, and has the limits */

    bool has_predecessor; /* this process is taking over, and the other still runs */

    _Atomic bool has_clusters;      /* or has had, so the times of writes matter */
    _Atomic uint64_t alone_since;   /* every write since has been noted here */
    _Atomic bool has_idle_timeouts; /* some user has one, so idle clients need sweeping */

    pthread_mutex_t lock; /* take before any pool's lock */
    struct database *databases;
    struct user *users;
    struct pool *pools;
    struct list connected;
    int unproven_pools;  /* that only guests have asked for; too high until the next registry_inspect */
    struct list starved; /* pools that a shared limit keeps from growing */

    _Atomic int clients; /* past their startup packet; not the console's */
};

extern struct registry registry;

static inline const struct config_settings *configured(void)
{
    return &registry.config->settings;
}

/* Since when the database hands out no server connections; 0 if it does. */
uint64_t database_closed_since(const struct database *database);
bool database_is_automatic(const struct database *database);
/* The name's own entry, or else the fallback. NULL for the console, or if there is neither. */
const struct config_database *registry_entry(const char *name);
/* The name on the server. */
const char *database_target(const struct database *database);

/* What a login has shown of a user's password, where no file has it. */
struct learnt_secret {
    char *text; /* NULL for none */
    uint64_t at;
    bool accepted_by_server;
};

/* Counts an authenticated client in, creating what it needs. Returns NULL, and why, if it is refused. */
struct pool *registry_admit(const char *name, const char *login_name, const struct learnt_secret *secret,
                            struct user **login, struct error *error);
/* Counts a login in as a guest of this user's pool, whatever user the database forces. NULL if there is no
 * such database. `on_demand` says that the name is the client's choice. */
struct pool *registry_admit_guest(const char *name, const char *user, bool on_demand);
/* Whether that would create no pool, or one that there is room for. If not, this error is the login's. */
bool registry_has_room_for_guest(const char *name, const char *user);
extern const struct error too_many_unproven_pools;
/* For what comes from another process, and has passed its limits there. The first gives a pool with a hold,
 * or NULL if there is no such database. */
struct pool *registry_hold_pool(const char *name, const char *user);
struct user *registry_readmit(struct pool *pool, const char *login_name);
/* A client of the pooler's own making, which works for one that is admitted and counts against no limit. */
void registry_count_stand_in(struct pool *pool, struct user *login, int change);
/* The limit that one more console client would exceed, or NULL. */
const char *registry_console_is_full(const char *login_name, int others, int others_by_that_name);
/* `login` is NULL for a guest. */
void registry_dismiss(struct pool *pool, struct user *login);
/* Of one database or, with NULL, of all. */
int registry_count_servers(const struct database *only);

/* The rest is for the control thread, with the workers halted unless it says otherwise. */

/* Takes over the reference, and brings everything into line with the snapshot. */
void registry_configure(const struct config *config);
/* Creates an entry from the fallback if there is one. NULL if the name is unknown. */
struct database *registry_database(const char *name);
/* Brings the pools into line with what the monitor has found. */
void registry_follow_cluster(struct cluster *cluster);
/* Makes the database's server connections obsolete. */
void database_reconnect(struct database *database);
struct stats database_stats(const struct database *database);
/* Needs no halt. Also tops pools up to their minimum. Returns whether registry_collect has work. */
bool registry_inspect(uint64_t now);
/* Frees what has gone unused. */
void registry_collect(uint64_t now);
