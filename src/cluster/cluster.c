/* The table of clusters, and the control thread's part in watching them. */
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "util/buffer.h"
#include "util/random.h"
#include "watch.h"

const struct cluster_events *cluster_events;

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static struct shared *table; /* under table_lock */

/* The control thread's, and constant once the monitor runs. */
static unsigned monitor_index;
static uint64_t own_identity;
static uv_sem_t monitor_stopped;

/* The monitor's thread */

static void on_stop(struct task *task)
{
    (void)task;
    watches_hang_up();
    uv_sem_post(&monitor_stopped);
    for (;;)
        pause();
}

/* The libraries that libpq uses take themselves apart at exit. */
static void stop_monitor(void)
{
    static struct task stop;
    task_init(&stop, on_stop);
    uv_sem_init(&monitor_stopped, 0);
    worker_post(monitor_index, &stop);
    uv_sem_wait(&monitor_stopped);
}

static void start_monitor(void)
{
    clusters_identity();
    monitor_index = worker_start_aside("monitor");
    atexit(stop_monitor);
}

static void on_wake(struct task *task)
{
    watch_wake(CONTAINER_OF(task, struct shared, wake));
}

static void wake_monitor(struct shared *shared)
{
    unsigned monitor = shared->monitor;
    if (monitor != 0)
        worker_post(monitor, &shared->wake);
}

/* Verdicts */

static bool differs(const struct host *host, const struct verdict *verdict)
{
    return host->role != verdict->role || host->allowance != verdict->allowance ||
           host->is_drained != host_is_to_be_drained(host);
}

static void put_into_force(struct cluster *cluster, const struct verdict *verdicts)
{
    workers_halt(NULL);
    cluster->primary = cluster->follows_roles ? NULL : cluster->hosts;
    for (size_t i = 0; i < cluster->host_count; i++) {
        struct host *host = &cluster->hosts[i];
        host->role = verdicts[i].role;
        host->allowance = verdicts[i].allowance;
        host->is_drained = host_is_to_be_drained(host);
        if (host->role == HOST_PRIMARY)
            cluster->primary = host;
    }
    cluster_events->changed(cluster);
    workers_resume();
}

static void apply_verdicts(struct shared *shared)
{
    struct cluster *cluster = &shared->cluster;
    size_t count = cluster->host_count;
    struct verdict verdicts[CONFIG_MAX_HOSTS];
    bool has_changed = false;
    shared->is_settled = true;
    pthread_mutex_lock(&shared->lock);
    for (size_t i = 0; i < count; i++) {
        verdicts[i] = shared->hosts[i].verdict;
        shared->hosts[i].obeyed = MAX(shared->hosts[i].obeyed, verdicts[i].allowance);
        has_changed |= differs(&cluster->hosts[i], &verdicts[i]);
        shared->is_settled &= verdicts[i].is_settled;
    }
    pthread_mutex_unlock(&shared->lock);
    if (has_changed)
        put_into_force(cluster, verdicts);

    pthread_mutex_lock(&shared->lock);
    for (size_t i = 0; i < count; i++) {
        shared->hosts[i].obeyed = verdicts[i].allowance;
        cluster->hosts[i].verified_at = verdicts[i].verified_at;
    }
    pthread_mutex_unlock(&shared->lock);
    cluster_events->advanced();
}

/* New orders pass through here, so that the monitor sees them only when a reload is complete. */
static void on_tend(struct task *task)
{
    struct shared *shared = CONTAINER_OF(task, struct shared, tend);
    if (cluster_events == NULL || shared->is_retired)
        return;
    if (monitor_index == 0)
        start_monitor();
    apply_verdicts(shared);
    pthread_mutex_lock(&shared->lock);
    shared->has_new_orders |= shared->has_draft_orders;
    shared->has_draft_orders = false;
    pthread_mutex_unlock(&shared->lock);
    shared->monitor = monitor_index;
    wake_monitor(shared);
}

/* Only the control thread frees a cluster, so none goes away meanwhile. */
static void each_cluster(void (*visit)(struct shared *shared, const void *context), const void *context)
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

static void tend_now(struct shared *shared, const void *context)
{
    (void)context;
    on_tend(&shared->tend);
}

void clusters_tend(void)
{
    each_cluster(tend_now, NULL);
}

void clusters_start(const struct cluster_events *events)
{
    cluster_events = events;
    clusters_tend();
}

static bool all_are_settled(void)
{
    pthread_mutex_lock(&table_lock);
    const struct shared *shared = table;
    while (shared != NULL && shared->is_settled)
        shared = shared->hh.next;
    pthread_mutex_unlock(&table_lock);
    return shared == NULL;
}

static void on_time_up(struct alarm *alarm)
{
    (void)alarm;
    uv_stop(worker_loop());
}

/* The loop has to run for DNS. Signals wait until the process is up. */
void clusters_await_first_round(void)
{
    sigset_t all, original;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &original);
    struct alarm limit;
    alarm_init(&limit, on_time_up);
    alarm_set(&limit, clock_read() + FIRST_ROUND + FIRST_ROUND / 4);
    while (alarm_is_set(&limit) && !all_are_settled())
        uv_run(worker_loop(), UV_RUN_ONCE);
    alarm_clear(&limit);
    pthread_sigmask(SIG_SETMASK, &original, NULL);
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

static void verify_if_named(struct shared *shared, const void *name)
{
    struct cluster *cluster = &shared->cluster;
    for (struct host *host = cluster->hosts; host < cluster->hosts + cluster->host_count; host++) {
        if (strcmp(host->name, name) == 0)
            cluster_verify(cluster, host);
    }
}

void clusters_verify_name(const char *name)
{
    each_cluster(verify_if_named, name);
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

uint64_t clusters_identity(void)
{
    if (own_identity == 0)
        random_bytes(&own_identity, sizeof own_identity);
    return own_identity;
}

void clusters_assume_identity(uint64_t identity)
{
    own_identity = identity;
}
