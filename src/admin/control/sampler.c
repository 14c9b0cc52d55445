#include "sampler.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "pool/sampling.h"
#include "survey/survey.h"

#define INTERVAL MILLISECONDS(250)
#define ADAPTIVE_INTERVAL MILLISECONDS(100)
#define INQUIRY_INTERVAL SECONDS(2)

enum {
    MANY_BUSY = 8
};

static struct alarm alarm_clock;

static struct listing list_pools_in_use(void)
{
    struct buffer rows = {0};
    pthread_mutex_lock(&registry.lock);
    for (struct pool *pool = registry.pools; pool != NULL; pool = pool->hh.next) {
        if (pool->home->clients > 0 || pool->budgeted > 0 || pool->watch != NULL)
            buffer_append(&rows, &(struct listed){.item = pool}, sizeof(struct listed));
    }
    pthread_mutex_unlock(&registry.lock);
    return (struct listing){BUFFER_ITEMS(&rows, struct listed), BUFFER_COUNT(&rows, struct listed)};
}

static void count_lane(void *context, size_t row, const struct lane *lane)
{
    (void)context;
    (void)row;
    const uint64_t *stats = lane->stats.of, *events = lane->sharing.events;
    struct load_counts counts = {
        .transactions = stats[STAT_TRANSACTIONS],
        .transaction_time = stats[STAT_TRANSACTION_TIME],
        .assignments = stats[STAT_ASSIGNMENTS],
        .wait_time = stats[STAT_WAIT_TIME],
        .rides = events[SHARED_BEHIND],
        .writes = events[ALONE_IN_TRANSACTION] + events[ALONE_NOT_A_READ],
    };
    load_counts_add(&lane->pool->watch->sample.counts, &counts, 1);
}

static void count_if_idle(void *context, const struct server *server)
{
    (void)context;
    struct pool_watch *watch = server_pool(server)->watch;
    if (watch == NULL || server->seat.state != SEAT_ACTIVE || server->client == NULL || server->seat.pinned ||
        server->replies.count > 0 || server->replication != REPLICATION_NONE)
        return;
    if (server->replies.status != 'I')
        watch->sample.idle_in_transaction++;
    else if (server->in_session)
        watch->sample.idle_in_session++;
}

/* Returns whether clients wait. */
static bool begin_sample(struct pool *pool, uint64_t now)
{
    if (pool->watch == NULL) {
        pool->watch = xcalloc(1, sizeof *pool->watch);
        pool->watch->sampled_at = now - ADAPTIVE_INTERVAL;
    }
    struct pool_watch *watch = pool->watch;
    watch->sample = (struct load_sample){.elapsed = now - watch->sampled_at};
    watch->sampled_at = now;
    pool_sample(pool, &watch->sample);
    return watch->sample.waiting > 0;
}

static void resize(struct pool *pool)
{
    struct pool_watch *watch = pool->watch;
    if (!pool_is_adaptive(pool)) {
        if (watch->sizer != NULL)
            pool_adapt(pool, 0, 0);
        free(watch->sizer);
        watch->sizer = NULL;
        return;
    }
    int least = MAX(pool->limits.min_pool_size, 1);
    int most = pool->limits.pool_size > 0 ? pool->limits.pool_size : INT_MAX;
    struct sizer *sizer = watch->sizer;
    if (sizer == NULL || sizer->least != least || sizer->most != most) {
        sizer = watch->sizer = xrealloc(sizer, sizeof *sizer);
        sizer_init(sizer, least, most);
    }
    int before = sizer->size;
    sizer_observe(sizer, &watch->sample);
    pool_adapt(pool, sizer->in_force < most ? sizer->in_force : 0, sizer->keep < most ? sizer->keep : 0);
    if (sizer->size != before)
        log_write(LEVEL_LOG, "pool %s/%s: size is now %d, as %s", pool_name(pool), pool->key.user->name,
                  sizer->size, sizer_reason_text(sizer->reason));
}

/* Only a pool under lasting pressure has the server asked what its backends are doing. */
static void consider_inquiry(struct pool *pool)
{
    struct pool_watch *watch = pool->watch;
    const struct load_sample *sample = &watch->sample;
    bool is_pressed = sample->busy >= MANY_BUSY || (sample->waiting > 0 && sample->busy > 1);
    if (!is_pressed || sample->is_disturbed || pool->limits.pool_mode == POOL_SESSION) {
        watch->pressed_for -= MIN(watch->pressed_for, sample->elapsed / 4);
        pool->wants_activity = false;
    } else if ((watch->pressed_for += sample->elapsed) >= INQUIRY_INTERVAL) {
        watch->pressed_for = 0;
        pool->wants_activity = true;
    }
}

static void end_sample(struct pool *pool)
{
    struct pool_watch *watch = pool->watch;
    struct load_counts totals = watch->sample.counts;
    load_counts_add(&watch->sample.counts, &watch->totals, -1);
    watch->totals = totals;
    load_record_add(&watch->record, &watch->sample, MAX(configured()->stats_period, SECONDS(1)));
    resize(pool);
    consider_inquiry(pool);
}

static void on_alarm(struct alarm *alarm)
{
    struct listing pools = list_pools_in_use();
    uint64_t now = clock_read(), interval = INTERVAL;
    bool has_waiters = false;
    for (size_t i = 0; i < pools.count; i++)
        has_waiters |= begin_sample(pools.rows[i].item, now);
    if (pools.count > 0)
        survey_lanes(pools, count_lane, NULL);
    if (has_waiters)
        survey_servers(count_if_idle, NULL);
    for (size_t i = 0; i < pools.count; i++) {
        struct pool *pool = pools.rows[i].item;
        end_sample(pool);
        if (pool->watch->sizer != NULL && pool->home->clients > 0)
            interval = ADAPTIVE_INTERVAL;
    }
    free(pools.rows);
    alarm_set(alarm, clock_read() + interval);
}

void sampler_start(void)
{
    alarm_init(&alarm_clock, on_alarm);
    alarm_set(&alarm_clock, worker_now() + INTERVAL);
}
