/* The table of clusters. */
#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "util/buffer.h"
#include "watch.h"

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static struct shared *table; /* under table_lock */

/* Only the control thread frees a cluster, so none goes away meanwhile. */
void clusters_each(void (*visit)(struct shared *shared, void *context), void *context)
{
    pthread_mutex_lock(&table_lock);
    size_t count = HASH_COUNT(table), index = 0;
    struct shared **all = xcalloc(count + 1, sizeof(struct shared *));
    for (struct shared *shared = table; shared != NULL; shared = shared->hh.next)
        all[index++] = shared;
    pthread_mutex_unlock(&table_lock);
    for (size_t i = 0; i < index; i++)
        visit(all[i], context);
    free(all);
}

static void on_tend(struct task *task)
{
    cluster_tend(CONTAINER_OF(task, struct shared, tend));
}

static void on_wake(struct task *task)
{
    watch_wake(CONTAINER_OF(task, struct shared, wake));
}

void wake_monitor(struct shared *shared)
{
    unsigned monitor = shared->monitor;
    if (monitor != 0)
        worker_post(monitor, &shared->wake);
}

/* Coming and going */

static void shared_free(struct shared *shared)
{
    for (size_t i = 0; i < shared->cluster.host_count; i++)
        free((char *)shared->cluster.hosts[i].name);
    orders_release(&shared->orders);
    pthread_mutex_destroy(&shared->lock);
    free(shared->cluster.hosts);
    free(shared->hosts);
    free(shared->key);
    free(shared);
}

static void on_retire(struct task *task)
{
    struct shared *shared = CONTAINER_OF(task, struct shared, retire);
    if (worker_index != worker_count) {
        watch_end(shared);
        worker_post(worker_count, task);
        return;
    }
    unsigned monitor = shared->is_retired ? 0 : shared->monitor;
    shared->is_retired = true;
    if (monitor != 0)
        worker_post(monitor, task);
    else
        shared_free(shared);
}

static struct shared *shared_new(struct cluster_members members, bool follows_roles, bool has_budget)
{
    struct shared *shared = xcalloc(1, sizeof *shared);
    struct host *hosts = xcalloc(members.count, sizeof *hosts);
    int allowance = has_budget ? 0 : INT_MAX;
    shared->cluster = (struct cluster){members.count, hosts, follows_roles ? NULL : hosts, follows_roles};
    shared->hosts = xcalloc(members.count, sizeof *shared->hosts);
    for (size_t i = 0; i < members.count; i++) {
        const struct cluster_member *member = &members.items[i];
        hosts[i] = (struct host){.name = xstrdup(member->name),
                                 .port = member->port,
                                 .weight = member->weight,
                                 .allowance = allowance,
                                 .catch_up_time = UINT64_MAX};
        hosts[i].is_drained = host_is_to_be_drained(&hosts[i]);
        shared->hosts[i].verdict.allowance = shared->hosts[i].obeyed = allowance;
    }
    pthread_mutex_init(&shared->lock, NULL);
    task_init(&shared->tend, on_tend);
    task_init(&shared->wake, on_wake);
    task_init(&shared->retire, on_retire);
    alarm_init(&shared->retry, NULL);
    return shared;
}

static char *key_of(struct cluster_members members, bool follows_roles, const char *user)
{
    struct buffer key = {0};
    for (const struct cluster_member *member = members.items; member < members.items + members.count;
         member++)
        buffer_printf(&key, "%s:%d*%u,", member->name, member->port, member->weight);
    char *text = xasprintf("%s\n%d%s", buffer_string(&key), follows_roles, user);
    buffer_free(&key);
    return text;
}

/* A number cannot be compared with a share, and wins. */
static bool is_tighter(struct connection_budget a, struct connection_budget b)
{
    if (a.amount == 0 || b.amount == 0)
        return a.amount != 0;
    return a.is_percent == b.is_percent ? a.amount < b.amount : b.is_percent;
}

/* Where entries that share a cluster disagree, the strictest has its way. */
static void take_orders(struct shared *shared, const struct config *config, struct monitoring wanted)
{
    struct orders replaced = {0};
    pthread_mutex_lock(&shared->lock);
    struct monitoring *monitoring = &shared->orders.monitoring;
    if (shared->orders.config != config) {
        replaced = shared->orders;
        shared->orders = (struct orders){config_retain(config), wanted, tls_loan_take()};
        shared->has_draft_orders = true;
    }
    bool is_stricter = is_tighter(wanted.budget, monitoring->budget);
    shared->has_draft_orders |=
        is_stricter || wanted.interval < monitoring->interval || wanted.timeout < monitoring->timeout;
    monitoring->budget = is_stricter ? wanted.budget : monitoring->budget;
    monitoring->interval = MIN(monitoring->interval, wanted.interval);
    monitoring->timeout = MIN(monitoring->timeout, wanted.timeout);
    monitoring->password = monitoring->password ? monitoring->password : wanted.password;
    bool has_news = shared->has_draft_orders;
    pthread_mutex_unlock(&shared->lock);
    orders_release(&replaced);
    if (has_news)
        worker_post(worker_count, &shared->tend);
}

struct cluster *cluster_acquire(const struct config *config, const struct config_database *entry)
{
    struct monitoring monitoring = config_monitoring(config, entry);
    bool follows_roles = entry->members.count > 0, has_budget = monitoring.budget.amount != 0;
    struct cluster_member plain = {
        entry->hosts.count > 0 ? entry->hosts.names[0] : config->settings.unix_socket_dir, entry->port, 1};
    if (!follows_roles && (!has_budget || plain.name == NULL))
        return NULL;
    struct cluster_members members = follows_roles ? entry->members : (struct cluster_members){1, &plain};
    char *key = key_of(members, follows_roles, monitoring.user);

    struct shared *shared;
    pthread_mutex_lock(&table_lock);
    HASH_FIND_STR(table, key, shared);
    if (shared == NULL) {
        shared = shared_new(members, follows_roles, has_budget);
        shared->key = xstrdup(key);
        HASH_ADD_KEYPTR(hh, table, shared->key, strlen(key), shared);
    }
    shared->references++;
    pthread_mutex_unlock(&table_lock);
    free(key);
    take_orders(shared, config, monitoring);
    return &shared->cluster;
}

void cluster_release(struct cluster *cluster)
{
    if (cluster == NULL)
        return;
    struct shared *shared = shared_of(cluster);
    pthread_mutex_lock(&table_lock);
    bool is_last = --shared->references == 0;
    if (is_last)
        HASH_REMOVE(table, shared);
    pthread_mutex_unlock(&table_lock);
    if (is_last)
        worker_post(worker_count, &shared->retire);
}

/* Requests */

void cluster_hurry(struct cluster *cluster)
{
    struct shared *shared = shared_of(cluster);
    if (!shared->is_hurried && !atomic_exchange(&shared->is_hurried, true))
        wake_monitor(shared);
}

void cluster_verify(struct cluster *cluster, struct host *host)
{
    struct shared *shared = shared_of(cluster);
    if (!atomic_exchange(&shared->hosts[host - cluster->hosts].wants_verifying, true))
        wake_monitor(shared);
}

static void verify_if_named(struct shared *shared, void *name)
{
    struct cluster *cluster = &shared->cluster;
    for (struct host *host = cluster->hosts; host < cluster->hosts + cluster->host_count; host++) {
        if (strcmp(host->name, name) == 0)
            cluster_verify(cluster, host);
    }
}

void clusters_verify_name(const char *name)
{
    clusters_each(verify_if_named, (void *)name);
}

struct host_report cluster_report(const struct cluster *cluster, const struct host *host)
{
    struct shared *shared = shared_of(cluster);
    pthread_mutex_lock(&shared->lock);
    struct host_report report = shared->hosts[host - cluster->hosts].report;
    pthread_mutex_unlock(&shared->lock);
    return report;
}

const char *host_role_name(enum host_role role)
{
    static const char *const names[] = {[HOST_UNKNOWN] = "unknown",
                                        [HOST_DOWN] = "down",
                                        [HOST_PRIMARY] = "primary",
                                        [HOST_REPLICA] = "replica",
                                        [HOST_REFUSED] = "refused"};
    return names[role];
}
