/* The control thread's part in watching clusters: it starts the monitor, passes orders to it, and puts its
 * verdicts into force. */
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "util/random.h"
#include "watch.h"

const struct cluster_events *cluster_events;

/* The control thread's, and constant once the monitor runs. */
static unsigned monitor_index;
static uint64_t own_identity;
static uv_sem_t monitor_stopped;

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
void cluster_tend(struct shared *shared)
{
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

static void tend_now(struct shared *shared, void *context)
{
    (void)context;
    cluster_tend(shared);
}

void clusters_tend(void)
{
    clusters_each(tend_now, NULL);
}

void clusters_start(const struct cluster_events *events)
{
    cluster_events = events;
    clusters_tend();
}

static void note_if_unsettled(struct shared *shared, void *are_settled)
{
    *(bool *)are_settled &= shared->is_settled;
}

static bool all_are_settled(void)
{
    bool are_settled = true;
    clusters_each(note_if_unsettled, &are_settled);
    return are_settled;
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
