/* A pool: the server connections of one database and user, and the clients that wait for them. It has one
 * limit and one first-come order, but a lane for each worker, as a connection is polled by one loop. The
 * pool only decides: each lane's worker asks for the next step and carries it out. */
#pragma once

#include "net/worker.h"
#include "pool/load.h"
#include "pool/registry.h"
#include "pool/sharing.h"
#include "session/greetings.h"

enum seat_state {
    SEAT_LOGIN,
    SEAT_IDLE,
    SEAT_ACTIVE,
    SEAT_TESTED,   /* busy with the pooler's own work, and soon back */
    SEAT_MOVING,   /* on its way to another worker */
    SEAT_PINNED,   /* kept by a client that is between transactions */
    SEAT_CANCELED, /* done with its query, but a cancel is still on its way */
    SEAT_CLOSING,
    SEAT_CEDED,   /* to the process that this one has taken over from; only ever a count */
    SEAT_OUTSIDE, /* counts against the shared limits, but not against the pool's size */
    SEAT_STATES,
};

/* A server connection's place in its pool. Its lane's worker writes it, under the pool's lock. */
struct seat {
    struct list link; /* while idle or pinned */
    struct lane *lane;
    uint64_t id;
    enum seat_state state;
    unsigned generation;
    uint64_t opened_at;
    uint64_t used_at;  /* by a client */
    uint64_t heard_at; /* from the server */
    uint16_t jitter;   /* how much of its lifetime it gives up, so that a pool never expires at once */
    bool served;       /* any client yet */
    bool serves_login; /* which is not the one use that server_lifetime = 0 allows */
    bool checked;      /* since its last use */
    bool is_standby;   /* of a plain entry, so a promotion has to be looked for */
    bool is_awaited;   /* its last client may come back for something on it */
    bool pinned;       /* its client has state on it */
    bool pin_is_evictable;
};

struct waiter {
    struct list link;
    uint64_t since;
    uint64_t preferred; /* the id of a seat, if that is idle; or 0 */
    bool is_login;
};

struct lane {
    struct pool *pool;
    unsigned worker;
    struct task called; /* by another thread */

    struct list waiters;  /* these under the pool's lock; only the lane's worker changes the lists */
    struct list *vacated; /* the link behind the last waiter to leave */
    struct list idle;     /* the latest last */
    int waiting;
    int moving_in;

    struct task attend; /* the rest is the worker's own */
    struct list waiting_link;
    struct stats stats;
    struct sharing sharing;
} __attribute__((aligned(64)));

struct pool {
    UT_hash_handle hh;
    struct pool_key {
        struct database *database;
        struct user *user;
        char *branch; /* its name; NULL for a home pool */
    } key;
    struct meter *_Atomic meter; /* changes at most once; NULL without http_listen */

    /* Clients belong to a home pool, which leads to the primary. Its branches serve some of their requests.
     */
    struct pool *home;
    struct pool *_Atomic next_branch; /* grows under the registry's lock, and shrinks only in a halt */
    char *partition;                  /* the name of a rule's separate pool, or NULL */
    char *replica;                    /* "host:port", or NULL */

    struct pool_limits limits; /* halted, down to `cut_at` */
    uint64_t wait_timeout;
    struct host *host;              /* NULL unless its database has a cluster, and that has such a host */
    bool has_no_host;               /* that it may connect to just now */
    unsigned generation;            /* adds to its database's */
    uint64_t cut_at;                /* connections from before then lead to a host that is down or deposed */
    _Atomic int load;               /* requests routed to it that have not ended */
    _Atomic uint64_t shunned_until; /* by routing, as logins fail */
    _Atomic bool has_stale_greetings; /* its server may have changed its role unseen */
    _Atomic uint64_t holders_reported_at;
    struct greetings greetings;
    struct pool_watch *watch;    /* the control thread's; NULL until it is first sampled */
    _Atomic bool wants_activity; /* the next free connection is to ask the server about the others */
    _Atomic int express_rides;
    _Atomic int cancels; /* in flight */
    _Atomic int holds;   /* references that keep the pool from being freed, besides clients and seats */

    struct list database_link; /* these under the registry's lock */
    struct list user_link;
    struct {
        struct list of_database, of_user, of_all;
    } connected_links; /* while `budgeted` is above 0 */
    struct list starved_link;
    uint64_t starved_at;          /* when it last asked in vain */
    uint64_t room_reserved_until; /* for a connection outside its size */
    int budgeted;
    _Atomic int clients; /* read without it */
    uint64_t last_used;
    bool has_admitted; /* a client, rather than only served logins */

    pthread_mutex_t lock; /* guards the rest; never held across I/O or a callback */
    int seats[SEAT_STATES];
    _Atomic int adapted_size; /* read without it; 0 while the configured size is in force */
    int most_kept;            /* open connections, under an adapted size; 0 for no such limit */
    int waiting;
    int pinned;
    struct list idle_pins; /* longest idle first */
    int spares_wanted;     /* to open though nobody waits */
    uint64_t yield_until;  /* until then, one connection is to make room for another pool */
    uint64_t ask_again_at; /* for room under the shared limits */
    struct lease {
        int tokens;
        int target;
        int outside; /* these two as last reported */
        struct lease_demand {
            int clients;
            int busy;               /* connections that have not lain idle lately */
            uint64_t waiting_since; /* of the first waiter; 0 for none */
        } demand;
        bool is_unreported;
    } lease; /* from the process that is taking over */
    struct cession {
        int outside;
        struct lease_demand demand;
        long long target;     /* as last told, plus one */
        bool is_owed;         /* the next free seat */
    } cession;                /* to the process that was taken over */
    struct activity activity; /* since the last sample */
    struct learnt_secret secret;
    unsigned next_host;     /* in its entry's list */
    uint64_t avoided_hosts; /* a bit for each that has failed lately */
    uint64_t avoided_until;
    struct pool_failure {
        struct error *error; /* NULL if the last login succeeded */
        bool definite;       /* the server itself refused */
        unsigned count;
        uint64_t first_at;
        uint64_t last_at;
        uint64_t retry_at;
    } failure;

    struct lane lanes[];
};

struct pool_step {
    enum {
        STEP_NONE,
        STEP_ASSIGN, /* the seat, now active, to the waiter, now out of the queue */
        STEP_CHECK,  /* the seat, now tested; release it afterwards */
        STEP_MOVE,   /* the seat, now moving, to its new lane; release it there */
        STEP_CLOSE,  /* the seat, now closing, for the reason */
        STEP_OPEN,   /* a connection, and pass it to seat_init */
        STEP_FAIL,   /* the waiter, now out of the queue, with the error, which the caller frees */
    } kind;
    struct seat *seat;
    struct waiter *waiter;
    bool crowded; /* others wait too, and the pool has nothing for them */
    bool from_reserve;
    const char *reason;
    struct error *error;
};

/* The reason of a STEP_CLOSE whose connection another process could use. */
extern const char handed_over[];

/* `attend` must call pool_next_step until it gives STEP_NONE. */
void pools_set_attendant(void (*attend)(struct lane *lane));
struct pool *pool_new(struct database *database, struct user *user);
void pool_free(struct pool *pool);
/* The branch for a separate pool, a replica or both; with neither, the home itself. From any thread. */
struct pool *pool_branch(struct pool *home, const char *partition, const struct host *replica);
struct pool *pool_branch_named(struct pool *home, const char *partition, const char *replica);
void pool_change_load(struct pool *pool, int change);
/* From any thread: has the workers look at the pool again. */
void pool_call_lanes(struct pool *pool);
/* Connections that count against the size. The caller holds the lock or has halted the workers. */
int pool_size_in_use(const struct pool *pool);
/* When the first waiter came, or 0. Likewise. */
uint64_t pool_oldest_wait(const struct pool *pool);

/* INT_MAX for none. Likewise. */
int pool_size_limit(const struct pool *pool);
bool pool_is_full(const struct pool *pool);

/* As the console has it in place of the database's. */
static inline const char *pool_name(const struct pool *pool)
{
    return pool->key.branch ? pool->key.branch : pool->key.database->name;
}

bool pool_has_waiters(struct pool *pool);

static inline int pool_adapted_size(const struct pool *pool)
{
    return atomic_load_explicit(&pool->adapted_size, memory_order_relaxed);
}

/* The adapted size, or else the configured one; 0 for no limit. From any thread. */
static inline int pool_size_in_force(const struct pool *pool)
{
    int adapted = pool_adapted_size(pool), configured_size = pool->limits.pool_size;
    return adapted > 0 && (configured_size == 0 || adapted < configured_size) ? adapted : configured_size;
}

static inline bool pool_can_spare_express(const struct pool *pool)
{
    return pool->express_rides < pool_size_in_force(pool) / POOL_PER_EXPRESS_RIDE;
}

/* The rest is for the lane's own worker. */

static inline struct lane *pool_lane(struct pool *pool)
{
    return &pool->lanes[worker_index];
}

static inline void lane_attend_soon(struct lane *lane)
{
    worker_defer(&lane->attend);
}

/* It has one, and an adapted size does not hold that back. */
bool lane_may_use_idle_seat(struct lane *lane);
struct pool_step pool_next_step(struct lane *lane, uint64_t now);
/* Once there are no more steps: the pool's latest waiter, if it is the lane's and beyond max_wait_queue. */
struct waiter *pool_excess_waiter(struct lane *lane);
/* The waiter's `since` gives its place. */
void pool_enqueue(struct lane *lane, struct waiter *waiter);
void pool_dequeue(struct lane *lane, struct waiter *waiter);
/* The lanes of this worker that have had waiters lately, through `waiting_link`. */
struct list *lanes_with_waiters(void);

/* After STEP_OPEN (SEAT_LOGIN) or pool_claim_outside (SEAT_OUTSIDE). */
void seat_init(struct seat *seat, struct lane *lane, enum seat_state state, uint64_t now);
/* Whether the shared limits allow a connection outside the pool's size; if not, others start to make room. */
bool pool_claim_outside(struct pool *pool, uint64_t now);
void seat_enter(struct seat *seat, enum seat_state state);
void seat_set_pin(struct seat *seat, bool pinned, bool evictable);
/* The connection is gone. */
void seat_vacate(struct seat *seat);
/* Counts a connection from outside against the pool's size, if that has room. It is then SEAT_LOGIN. */
bool seat_come_inside(struct seat *seat);
void seat_make_obsolete(struct seat *seat);
bool seat_is_obsolete(const struct seat *seat);
/* An idle connection that is checked before its next use. */
bool seat_needs_check(const struct seat *seat, uint64_t now);
/* PAUSE, WAIT_CLOSE or a shutdown has waited pin_grace_period for this connection. */
bool seat_grace_is_over(const struct seat *seat, uint64_t now);
/* Whether the pool would close the connection if it were idle. */
bool seat_is_wanted_back(struct seat *seat, uint64_t now);
/* The garbage collector's step for one idle seat: none, a check or a close. */
struct pool_step seat_sweep(struct seat *seat, uint64_t now);
/* Whether pins fill the pool while clients wait. If so, `evict` tells whether this one has to give way. */
bool seat_pin_blocks(struct seat *seat, uint64_t now, bool *evict);

/* Keeps a copy for logins to the server, unless the pool has a later one. From any thread. */
void pool_learn_secret(struct pool *pool, const struct learnt_secret *secret);
/* The caller frees its text. */
struct learnt_secret pool_secret(struct pool *pool);

/* The index of the host to dial next, among those of the entry's that are not in the set `tried`. */
unsigned pool_choose_host(struct pool *pool, uint64_t tried, uint64_t now);
void pool_avoid_host(struct pool *pool, unsigned index, uint64_t now);

/* After a login has succeeded, or the pool has got another host. */
void pool_forget_failure(struct pool *pool);
void pool_login_failed(struct pool *pool, const struct error *error, uint64_t now);
/* Lets the next attempt start at once, as what made it fail may have changed. From any thread. */
void pool_retry_now(struct pool *pool);
/* For a change in the credentials, which its branches share. */
void pool_retry_with_branches(struct pool *home);
/* A copy of why logins fail, which the caller frees, or NULL. */
struct error *pool_failure(struct pool *pool);
