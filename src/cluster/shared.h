/* A cluster, with what its users, the control thread and the monitor's thread pass to each other. */
#pragma once

#include <pthread.h>

#include "net/worker.h"
#include "probe.h"

/* How long the first election waits for hosts that have neither answered nor failed. */
#define FIRST_ROUND SECONDS(1)

/* What the monitor has decided about a host, for the control thread to put into force. */
struct verdict {
    enum host_role role;
    int allowance;
    uint64_t verified_at;
    bool is_settled; /* the host has been heard, and its budget divided */
};

struct shared_host {
    struct verdict verdict; /* under the cluster's lock, like the next two */
    int obeyed;             /* the highest allowance that a pool may be going by */
    struct host_report report;
    atomic_bool wants_verifying;
};

struct shared {
    struct cluster cluster;
    char *key;
    unsigned references; /* these two under the table's lock */
    UT_hash_handle hh;

    pthread_mutex_t lock;
    struct orders orders; /* under lock, like the next two */
    bool has_draft_orders;
    bool has_new_orders;
    struct shared_host *hosts;
    atomic_bool is_hurried;
    _Atomic unsigned monitor; /* its thread's index, once it has been told of the cluster; else 0 */

    struct task tend;    /* on the control thread: pass on orders, and put verdicts into force */
    struct task wake;    /* on the monitor's */
    struct task retire;  /* goes through both, behind any of the other two, and then frees it */
    bool is_settled;     /* the control thread's */
    bool is_retired;     /* the control thread's */
    struct watch *watch; /* the monitor's own, like the next */
    struct alarm retry;
};

/* Set before the monitor starts. */
extern const struct cluster_events *cluster_events;

/* From any thread. */
void wake_monitor(struct shared *shared);

/* For the control thread. Tending puts verdicts and drains into force, and passes on new orders. */
void clusters_each(void (*visit)(struct shared *shared, void *context), void *context);
void cluster_tend(struct shared *shared);
void clusters_tend(void);
bool host_is_to_be_drained(const struct host *host);

static inline struct shared *shared_of(const struct cluster *cluster)
{
    return CONTAINER_OF(cluster, struct shared, cluster);
}

static inline struct orders orders_copy(const struct orders *orders)
{
    return (struct orders){config_retain(orders->config), orders->monitoring, tls_loan_copy(&orders->tls)};
}

static inline void orders_release(struct orders *orders)
{
    config_release(orders->config);
    tls_loan_return(&orders->tls);
}
