/* After every event, `review` works out from the present state what is due, so that none can be missed. */
#include "watch.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "util/log.h"

static struct list watches = {&watches, &watches};

static void review(struct watch *watch);

static struct member *member_of(struct probe *probe)
{
    return CONTAINER_OF(probe, struct member, probe);
}

/* Freshness */

static void forget_progress(struct member *member)
{
    member->follower = (struct follower){0};
}

/* Positions of another host or timeline say nothing about this one's. */
static void begin_history(struct watch *watch, uint64_t now)
{
    watch->history = (struct history){0};
    watch->sampled = watch->primary;
    watch->sampled_since = now;
    for (size_t i = 0; i < watch->count; i++)
        forget_progress(&watch->members[i]);
}

static void take_sample(struct watch *watch, uint64_t now)
{
    const struct reading *reading = &watch->primary->probe.reading;
    struct history *history = &watch->history;
    if (watch->sampled != watch->primary || reading->timeline != history->latest.timeline ||
        watch->sampled_system != watch->lineage.system)
        begin_history(watch, now);
    watch->sampled_system = watch->lineage.system;
    if (reading->asked_at <= history->latest.asked_at)
        return;
    history_add(history, reading);
    watch->wants_flush |= history_has_new_tail(history);
    for (size_t i = 0; i < watch->count; i++)
        follower_compare(&watch->members[i].follower, history, now);
}

static void follow(struct member *member, uint64_t now)
{
    struct follower *follower = &member->follower;
    const struct reading *reading = &member->probe.reading;
    if (member->role != HOST_REPLICA || member->probe.line == NULL ||
        reading->position < follower->latest.position)
        forget_progress(member);
    if (member->role != HOST_REPLICA || member->probe.line == NULL ||
        reading->asked_at <= follower->latest.asked_at)
        return;
    uint64_t floor = follower->floor;
    follower_read(follower, &member->watch->history, reading, now);
    /* Only a sample from after its first reading can vouch for it. */
    if (follower->floor != floor)
        member->watch->hurried_at = now;
}

static void compare_positions(struct watch *watch, uint64_t now)
{
    if (watch->primary != NULL)
        take_sample(watch, now);
    for (size_t i = 0; i < watch->count; i++)
        follow(&watch->members[i], now);
}

/* The loop */

/* It only ever moves forward in time by firing, which saves most of the system calls. */
static void wake_by(struct watch *watch, uint64_t due)
{
    if (due >= watch->timer_at)
        return;
    watch->timer_at = due;
    struct timespec at = {(time_t)(due / SECONDS(1)), (long)(due % SECONDS(1)) * 1000 + 1};
    timerfd_settime(watch->timer, TFD_TIMER_ABSTIME, &(struct itimerspec){.it_value = at}, NULL);
}

static void on_timer(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct watch *watch = CONTAINER_OF(poll, struct watch, timer_poll);
    uint64_t expirations;
    if (read(watch->timer, &expirations, sizeof expirations) < 0)
        return;
    watch->timer_at = UINT64_MAX;
    review(watch);
}

static uint64_t review_probes(struct watch *watch, uint64_t now)
{
    uint64_t due = UINT64_MAX;
    for (size_t i = 0; i < watch->count; i++) {
        struct member *member = &watch->members[i];
        allotment_heed(&member->allotment, &member->probe);
        uint64_t own = probe_review(&member->probe, watch->primary == NULL, now);
        due = MIN(due, own);
    }
    return due;
}

static void review(struct watch *watch)
{
    uint64_t now = clock_read();
    uint64_t deadline = review_probes(watch, now);
    uint64_t judgement = watch_judge(watch, now);
    compare_positions(watch, now);
    watch_publish(watch, now);
    uint64_t question = watch_ask(watch, now);
    wake_by(watch, MIN(MIN(judgement, question), deadline));
}

static void on_counted(struct probe *probe, const struct claim *claims, size_t count)
{
    allotment_count(&member_of(probe)->allotment, probe, claims, count);
}

static void on_lost(struct probe *probe)
{
    forget_progress(member_of(probe));
    share_lapse(&member_of(probe)->allotment.share);
}

static void on_stirred(struct probe *probe)
{
    review(member_of(probe)->watch);
}

static void give_name(struct probe *probe, char text[CLAIM_TEXT_SIZE])
{
    allotment_name(&member_of(probe)->allotment, text);
}

static void start_timer(struct watch *watch, int timer)
{
    watch->timer = timer;
    watch->timer_at = UINT64_MAX;
    uv_poll_init(worker_loop(), &watch->timer_poll, watch->timer);
    uv_poll_start(&watch->timer_poll, UV_READABLE, on_timer);
}

static struct watch *watch_new(struct shared *shared, int timer)
{
    static const struct probe_events events = {on_counted, on_lost, on_stirred, give_name};
    struct watch *watch = xcalloc(1, sizeof *watch);
    watch->shared = shared;
    watch->count = shared->cluster.host_count;
    watch->members = xcalloc(watch->count, sizeof *watch->members);
    watch->began_at = clock_read();
    list_append(&watches, &watch->link);
    /* Two clusters of one process may have a host in common, and then they divide its budget too. */
    uint64_t instance = hash_with_seed(clusters_identity(), shared->key, strlen(shared->key));
    for (size_t i = 0; i < watch->count; i++) {
        struct member *member = &watch->members[i];
        member->watch = watch;
        member->host = &shared->cluster.hosts[i];
        member->probe = (struct probe){.host = member->host, .orders = &watch->orders, .events = &events};
        allotment_init(&member->allotment, instance, shared->hosts[i].verdict.allowance);
    }
    start_timer(watch, timer);
    return watch;
}

static void on_retry(struct alarm *alarm)
{
    watch_wake(CONTAINER_OF(alarm, struct shared, retry));
}

static bool begin_watching(struct shared *shared)
{
    int timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (timer >= 0) {
        shared->watch = watch_new(shared, timer);
        return true;
    }
    log_write(LEVEL_WARNING, "cannot monitor %s yet: %s", shared->cluster.hosts[0].name, strerror(errno));
    shared->retry.ring = on_retry;
    alarm_set(&shared->retry, worker_now() + SECONDS(1));
    return false;
}

/* Returns whether there were any. */
static bool take_new_orders(struct watch *watch)
{
    struct shared *shared = watch->shared;
    struct orders before = watch->orders;
    pthread_mutex_lock(&shared->lock);
    bool has_new = shared->has_new_orders;
    if (has_new)
        watch->orders = orders_copy(&shared->orders);
    shared->has_new_orders = false;
    pthread_mutex_unlock(&shared->lock);
    if (has_new)
        orders_release(&before);
    return has_new;
}

void watch_wake(struct shared *shared)
{
    if (shared->watch == NULL && !begin_watching(shared))
        return;
    struct watch *watch = shared->watch;
    bool has_new_orders = take_new_orders(watch);
    for (size_t i = 0; i < watch->count; i++) {
        if (atomic_exchange(&shared->hosts[i].wants_verifying, false) || has_new_orders)
            probe_verify(&watch->members[i].probe);
    }
    if (atomic_exchange(&shared->is_hurried, false))
        watch->hurried_at = clock_read();
    review(watch);
}

static void hang_up(struct watch *watch)
{
    for (size_t i = 0; i < watch->count; i++)
        probe_close(&watch->members[i].probe);
}

static void free_watch(uv_handle_t *handle)
{
    struct watch *watch = CONTAINER_OF(handle, struct watch, timer_poll);
    close(watch->timer);
    free(watch->members);
    free(watch);
}

void watch_end(struct shared *shared)
{
    struct watch *watch = shared->watch;
    alarm_clear(&shared->retry);
    if (watch == NULL)
        return;
    hang_up(watch);
    for (size_t i = 0; i < watch->count; i++)
        share_free(&watch->members[i].allotment.share);
    orders_release(&watch->orders);
    list_remove(&watch->link);
    uv_close((uv_handle_t *)&watch->timer_poll, free_watch);
}

void watches_hang_up(void)
{
    list_each(link, &watches)
        hang_up(CONTAINER_OF(link, struct watch, link));
}
