/* The hosts behind a database entry, as a monitor on a thread of its own sees them. Entries that name the
 * same hosts in the same way share one cluster. Times are those of clock_read. */
#pragma once

#include <stdatomic.h>

#include "config/config.h"

enum host_role {
    HOST_UNKNOWN, /* not yet asked */
    HOST_DOWN,
    HOST_PRIMARY,
    HOST_REPLICA,
    HOST_REFUSED, /* it answers, but may not be used: a deposed or disputed primary, or of another system */
};

struct host {
    const char *name; /* these three never change */
    int port;
    unsigned weight; /* among replicas; 0 takes no reads but by a rule's naming it */

    enum host_role role; /* halted, like the next two */
    bool is_drained;
    int allowance; /* this process's part of connection_budget; INT_MAX without one */

    /* A replica has replayed all that the primary had committed by this time. It comes from WAL positions: a
     * sample of the primary's that was asked for at that time has been reached. 0 if that is not known. */
    _Atomic uint64_t fresh_as_of;
    /* How long reaching a new sample has lately taken; UINT64_MAX while it is stuck. */
    _Atomic uint64_t catch_up_time;
    /* When the last finished cluster_verify of it began. Whatever that found is in `role` by then. */
    _Atomic uint64_t verified_at;

    _Atomic int connections; /* the pools keep these two, for the monitor and the console */
    _Atomic int load;        /* requests that wait for it or run on it */
};

struct cluster {
    size_t host_count;
    struct host *hosts;
    struct host *primary; /* halted; NULL while there is none, or it cannot be told which */
    bool follows_roles;   /* false for a plain entry with a budget, whose host is always `primary` */
};

enum {
    HOST_ERROR_SIZE = 256
};

/* What the monitor last saw of a host, for showing. */
struct host_report {
    uint32_t timeline; /* these two are 0 if they are not known */
    uint64_t position;
    bool has_lag; /* it is a replica that follows the primary */
    uint64_t lag_bytes;
    uint64_t lag_time;
    int instances;               /* that divide its connection_budget; 0 without one */
    char error[HOST_ERROR_SIZE]; /* the last, which may be over */
};

struct cluster_events {
    /* On the control thread, with the workers halted: a role, the primary, a drain or an allowance has
     * changed. */
    void (*changed)(struct cluster *cluster);
    /* On any thread, after cluster_hurry or cluster_verify: some fresh_as_of or verified_at has moved on. */
    void (*advanced)(void);
};

/* For the control thread, once the workers run. */
void clusters_start(const struct cluster_events *events);

/* From any thread, in constant time. NULL for an entry with neither `cluster` nor a connection_budget.
 * Otherwise a new reference; the monitor watches a cluster for as long as it has one. This is also how a
 * cluster learns of new settings, so after a reload every entry is acquired again, before its old reference
 * is released. */
struct cluster *cluster_acquire(const struct config *config, const struct config_database *entry);
/* From any thread. NULL is allowed. */
void cluster_release(struct cluster *cluster);

/* From any thread, and cheap enough for every request: a read waits for replicas to be fresh as of now. */
void cluster_hurry(struct cluster *cluster);
/* From any thread: a connection to the host has failed. The monitor asks it again over a new connection,
 * which a server that is shutting down refuses, and looks for a promoted replica at short intervals. */
void cluster_verify(struct cluster *cluster, struct host *host);

/* From any thread that has a reference. It halts nothing. */
struct host_report cluster_report(const struct cluster *cluster, const struct host *host);
const char *host_role_name(enum host_role role);

/* The rest is for the control thread. */

/* Runs the loop, for little more than a second at most, until the roles and allowances are known. Without
 * them the connections of a takeover would be closed as they arrive. */
void clusters_await_first_round(void);

/* The addresses of a host name have changed. */
void clusters_verify_name(const char *name);

/* For the host in every cluster, present or future. It is in force on return. */
void clusters_set_drained(const char *name, int port, bool is_drained);
/* `visit` may restore the host that it gets. */
void clusters_each_drained(void (*visit)(void *context, const char *name, int port), void *context);

/* The two processes of a takeover count as one instance in a connection_budget: the new one assumes the old
 * one's identity before clusters_start, and counts the old one's connections among its own. */
uint64_t clusters_identity(void);
void clusters_assume_identity(uint64_t identity);
