#include "pool/advice.h"

#include <math.h>
#include <sys/param.h>

#include "util/clock.h"

#define LASTING_QUEUE SECONDS(1)
/* Reads that wait no longer than this for a ride are better off than in a larger pool. */
#define SHORT_WAIT MILLISECONDS(20)

enum {
    PERIODS_PER_PEAK = 60,
    LEAST_TRANSACTIONS = 100,
    LEAST_QUEUED_SAMPLES = 4,
    SAMPLES_PER_QUEUED = 20,
    CROWD = 8,       /* backends at work that few servers take in their stride */
    LEAST_SPARE = 5, /* connections that are worth a word */
};

const char *finding_name(enum finding finding)
{
    static const char *const names[] = {
#define X(constant, name) [constant] = (name),
        EACH_FINDING(X)
#undef X
    };
    return names[finding];
}

/* The record */

static void tally_add(struct load_tally *sum, const struct load_tally *more)
{
    sum->elapsed += more->elapsed;
    load_counts_add(&sum->counts, &more->counts, 1);
    activity_add(&sum->activity, &more->activity);
    sum->samples += more->samples;
    sum->busy += more->busy;
    for (int i = 0; i < OBSTACLES; i++)
        sum->queued[i] += more->queued[i];
    sum->waiting += more->waiting;
    sum->held += more->held;
    sum->pinned += more->pinned;
    sum->idle_in_transaction += more->idle_in_transaction;
    sum->idle_in_session += more->idle_in_session;
}

void load_record_add(struct load_record *record, const struct load_sample *sample, uint64_t period)
{
    if (record->tallies[1].elapsed >= period) {
        record->tallies[0] = record->tallies[1];
        record->tallies[1] = (struct load_tally){0};
    }
    if (record->peaks[1].elapsed / PERIODS_PER_PEAK >= period) {
        record->peaks[0] = record->peaks[1];
        record->peaks[1] = (struct peak){0};
    }
    record->peaks[1].elapsed += sample->elapsed;
    record->peaks[1].open = MAX(record->peaks[1].open, sample->open);

    int held = sample->busy + sample->pinned;
    struct load_tally tally = {sample->elapsed, sample->counts, sample->activity, .samples = 1, .busy = held};
    bool is_queued = sample->waiting > 0 && sample->obstacle != OBSTACLE_NONE &&
                     (!sample->is_disturbed || sample->obstacle == OBSTACLE_FAILED_LOGIN);
    if (is_queued) {
        tally.queued[sample->obstacle] = 1;
        tally.waiting = sample->waiting;
        tally.held = held;
        tally.pinned = sample->pinned;
        tally.idle_in_transaction = sample->idle_in_transaction;
        tally.idle_in_session = sample->idle_in_session;
    }
    tally_add(&record->tallies[1], &tally);
    record->queued_for = is_queued ? record->queued_for + sample->elapsed : 0;
}

/* Pools. Each judge writes its sentences and returns true, or leaves the pool to the next. */

struct hearing {
    const struct advised_pool *pool;
    struct load_tally tally;
    long long queued;
    struct advice advice;
};

#define say(hearing, ...) buffer_printf(&(hearing)->advice.text, __VA_ARGS__)

static double mean(double sum, double count)
{
    return count > 0 ? sum / count : 0;
}

static double while_queued(const struct hearing *hearing, long long sum)
{
    return mean((double)sum, (double)hearing->queued);
}

static double mean_wait(const struct hearing *hearing)
{
    return mean((double)hearing->tally.counts.wait_time, (double)hearing->tally.counts.assignments);
}

static void say_span(struct hearing *hearing, uint64_t span)
{
    bool is_long = span >= SECONDS(180);
    say(hearing, "In the last %.0f %s ", ceil((double)span / (double)SECONDS(is_long ? 60 : 1)),
        is_long ? "min" : "s");
}

static bool find(struct hearing *hearing, enum finding finding, const char *setting)
{
    hearing->advice.finding = finding;
    hearing->advice.setting = setting;
    return true;
}

static void say_queue(struct hearing *hearing)
{
    const struct load_tally *tally = &hearing->tally;
    say_span(hearing, tally->elapsed);
    say(hearing, "clients waited %.0f%% of the time, %.0f at once",
        ceil(100 * mean((double)hearing->queued, (double)tally->samples)),
        while_queued(hearing, tally->waiting));
    if (mean_wait(hearing) >= 100)
        say(hearing, " and %.1f ms on average", mean_wait(hearing) / 1000);
    say(hearing, ". ");
}

static bool judge_other_limits(struct hearing *hearing)
{
    const struct advised_pool *pool = hearing->pool;
    const long long *queued = hearing->tally.queued;
    double held = while_queued(hearing, hearing->tally.held);
    if (2 * queued[OBSTACLE_FAILED_LOGIN] > hearing->queued) {
        say(hearing, "The pool could not grow beyond %.0f, as logins to the server failed: %s.", held,
            pool->failure ? pool->failure : "the log says why");
        return find(hearing, FINDING_REFUSED, NULL);
    }
    if (2 * queued[OBSTACLE_SHARED_LIMIT] <= hearing->queued || pool->shared_limit == NULL)
        return false;
    say(hearing, "The pool was held to %.0f by %s, which it shares with other pools. Raise that, not %s.",
        held, pool->shared_limit, pool->size_setting);
    return find(hearing, FINDING_SHARED_LIMIT, pool->shared_limit);
}

static bool judge_idle_holders(struct hearing *hearing)
{
    const struct load_tally *tally = &hearing->tally;
    /* An adaptive pool makes up for pins until it reaches its limit. */
    const struct sizer *sizer = hearing->pool->sizer;
    bool is_at_limit = sizer == NULL || while_queued(hearing, tally->held) + 0.5 >= sizer->most;
    long long most = MAX(tally->idle_in_transaction, MAX(tally->pinned, tally->idle_in_session));
    long long idle = tally->idle_in_transaction + tally->pinned + tally->idle_in_session;
    if (most == 0 || 2 * idle < tally->held || !is_at_limit)
        return false;
    say(hearing, "Meanwhile %.1f of the %.0f connections in use ", while_queued(hearing, most),
        while_queued(hearing, tally->held));
    const char *size = hearing->pool->size_setting;
    if (most == tally->idle_in_transaction) {
        say(hearing,
            "sat idle in a transaction; SHOW HOLDERS says whose. Have the application end its transactions "
            "sooner, or set idle_transaction_timeout. If it needs those pauses, raise %s.",
            size);
        return find(hearing, FINDING_IDLE_TRANSACTIONS, "idle_transaction_timeout");
    }
    if (most == tally->pinned) {
        say(hearing,
            "were pinned by advisory locks, temporary objects or cursors; SHOW HOLDERS says whose. Have the "
            "application release them sooner, or raise %s by %.0f.",
            size, ceil(while_queued(hearing, most)));
        return find(hearing, FINDING_PINS, size);
    }
    say(hearing, "belonged to idle sessions. With pool_mode = transaction, others could use them.");
    return find(hearing, FINDING_IDLE_SESSIONS, "pool_mode");
}

static bool judge_by_trial(struct hearing *hearing)
{
    const struct sizer *sizer = hearing->pool->sizer;
    if (sizer == NULL || sizer->futile_size == 0)
        return false;
    say(hearing,
        "A larger pool would not help: with %d connections in place of %d, throughput changed by %+.0f%%. "
        "Only "
        "cheaper queries or a faster server will shorten the queue.",
        sizer->futile_size, sizer->size, 100 * sizer->futile_gain);
    return find(hearing, FINDING_SERVER_BOUND, NULL);
}

static bool judge_rides(struct hearing *hearing)
{
    const struct load_counts *counts = &hearing->tally.counts;
    if (!load_mostly_rides(counts) || mean_wait(hearing) > (double)SHORT_WAIT)
        return false;
    say(hearing,
        "That is how %.0f%% of the requests came to share connections; in a larger pool fewer would.",
        100 * mean((double)counts->rides, (double)counts->assignments));
    return find(hearing, FINDING_RIGHT, NULL);
}

static void say_how_to_shrink(struct hearing *hearing)
{
    const struct advised_pool *pool = hearing->pool;
    if (pool->sizer == NULL && !pool->is_in_session_mode)
        say(hearing, " Try a lower %s, or pool_sizing = adaptive.", pool->size_setting);
}

static bool judge_by_activity(struct hearing *hearing)
{
    const struct activity *activity = &hearing->tally.activity;
    int blocked = activity->locked + activity->on_disk;
    double running = mean(activity->running, activity->looks);
    bool is_blocked = blocked > 0 && 2 * blocked >= activity->backends;
    if (!is_blocked && (running < CROWD || 2 * (activity->running + blocked) < activity->backends))
        return false;
    if (is_blocked)
        say(hearing,
            "On the server, %.0f%% of the pool's busy backends waited for %s, so a larger pool would not "
            "help.",
            100 * mean(blocked, MAX(activity->backends, blocked)),
            activity->locked >= activity->on_disk ? "locks" : "the disk");
    else
        say(hearing,
            "On the server, %.0f of the pool's backends ran or waited for a core at once. Unless it has more "
            "cores than that, a larger pool would not help.",
            running);
    say_how_to_shrink(hearing);
    return find(hearing, FINDING_SERVER_BOUND, hearing->pool->sizer ? NULL : hearing->pool->size_setting);
}

static bool judge_shortage(struct hearing *hearing)
{
    const struct advised_pool *pool = hearing->pool;
    if (pool->sizer != NULL &&
        pool->sizer->size + while_queued(hearing, hearing->tally.pinned) < pool->sizer->most) {
        say(hearing, "The size is %d for now, as %s.", pool->sizer->size,
            sizer_reason_text(pool->sizer->reason));
        return find(hearing, FINDING_RIGHT, NULL);
    }
    const struct activity *activity = &hearing->tally.activity;
    double wanted = ceil(while_queued(hearing, hearing->tally.held + hearing->tally.waiting));
    say(hearing, "The pool was full. Raise %s from %d to %.0f", pool->size_setting, pool->size,
        MAX(pool->size + 1.0, MIN(wanted, 2.0 * pool->size)));
    if (activity->backends > 0)
        say(hearing, ": on the server, only %.1f of its backends needed a core at once.",
            mean(activity->running, activity->looks));
    else
        say(hearing, ", if the server has capacity to spare.");
    return find(hearing, FINDING_TOO_SMALL, pool->size_setting);
}

static bool judge_silence(struct hearing *hearing)
{
    uint64_t transactions = hearing->tally.counts.transactions;
    if (transactions >= LEAST_TRANSACTIONS)
        return false;
    say_span(hearing, MAX(hearing->tally.elapsed, 1));
    say(hearing, "there were %d transactions and no lasting queue. It takes %d to say more.",
        (int)transactions, LEAST_TRANSACTIONS);
    return find(hearing, FINDING_QUIET, NULL);
}

/* Nobody waits in the pool, because they all wait in the server. */
static bool judge_contention(struct hearing *hearing)
{
    const struct activity *activity = &hearing->tally.activity;
    double locked = mean(activity->locked, activity->looks);
    if (hearing->pool->sizer != NULL || locked < CROWD || 2 * activity->locked < activity->backends)
        return false;
    say_span(hearing, hearing->tally.elapsed);
    say(hearing,
        "%.0f of the pool's %.0f busy backends waited for locks on the server. They would wait more "
        "cheaply in the pool.",
        locked, MAX(locked, mean(activity->backends, activity->looks)));
    say_how_to_shrink(hearing);
    return find(hearing, FINDING_TOO_LARGE, hearing->pool->size_setting);
}

static bool judge_surplus(struct hearing *hearing)
{
    const struct advised_pool *pool = hearing->pool;
    const struct peak *peaks = pool->record->peaks;
    int peak = MAX(1, MAX(peaks[0].open, peaks[1].open));
    long long enough = 2LL * peak;
    if (pool->sizer != NULL || (pool->size > 0 && pool->size < MAX(enough + LEAST_SPARE, 3LL * peak)))
        return false;
    say_span(hearing, peaks[0].elapsed + peaks[1].elapsed);
    say(hearing, "the pool never needed more than %d ", peak);
    if (pool->size > 0)
        say(hearing, "of its %d connections. ", pool->size);
    else
        say(hearing, "connections, and it has no limit. ");
    say(hearing, "If that included your peak, set %s to %lld, which shields the server from a surge.",
        pool->size_setting, enough);
    return find(hearing, FINDING_TOO_LARGE, pool->size_setting);
}

static bool judge_contentment(struct hearing *hearing)
{
    const struct load_tally *tally = &hearing->tally;
    say_span(hearing, tally->elapsed);
    say(hearing,
        "the pool served %.0f transactions a second with %.1f connections in use on average, and "
        "clients hardly waited.",
        mean((double)tally->counts.transactions * (double)SECONDS(1), (double)tally->elapsed),
        mean((double)tally->busy, (double)tally->samples));
    return find(hearing, FINDING_RIGHT, NULL);
}

struct advice advise_on_pool(const struct advised_pool *pool)
{
    static bool (*const with_queue[])(struct hearing *) = {judge_other_limits, judge_idle_holders,
                                                           judge_by_trial,     judge_rides,
                                                           judge_by_activity,  judge_shortage};
    static bool (*const without_queue[])(struct hearing *) = {judge_silence, judge_contention, judge_surplus,
                                                              judge_contentment};
    struct hearing hearing = {pool, pool->record->tallies[0]};
    tally_add(&hearing.tally, &pool->record->tallies[1]);
    for (int i = 0; i < OBSTACLES; i++)
        hearing.queued += hearing.tally.queued[i];
    bool has_queue = pool->record->queued_for >= LASTING_QUEUE ||
                     (hearing.queued >= LEAST_QUEUED_SAMPLES &&
                      hearing.queued * SAMPLES_PER_QUEUED >= hearing.tally.samples);
    if (has_queue)
        say_queue(&hearing);
    bool (*const *judge)(struct hearing *) = has_queue ? with_queue : without_queue;
    while (!(*judge)(&hearing))
        judge++;
    return hearing.advice;
}

/* Servers */

struct advice advise_on_server(const struct advised_server *server)
{
    struct advice advice = {FINDING_UNKNOWN_SERVER};
    struct buffer *text = &advice.text;
    if (server->pools == 1)
        buffer_printf(text, "The pool in use can open ");
    else
        buffer_printf(text, "Together the %d pools in use can open ", server->pools);
    if (server->demand < 0)
        buffer_printf(text, "any number of connections. ");
    else
        buffer_printf(text, "%lld connection%s. ", server->demand, server->demand == 1 ? "" : "s");
    if (server->max_connections == 0) {
        buffer_printf(text,
                      "The server has not told its max_connections; it is asked when a connection opens.");
        return advice;
    }
    int slots = server->max_connections - server->reserved;
    buffer_printf(text, "The server takes %d (max_connections = %d, less %d reserved)", slots,
                  server->max_connections, server->reserved);
    if (server->demand >= 0 && server->demand <= slots) {
        buffer_printf(text, ", which leaves %lld for everything else.", slots - server->demand);
        advice.finding = FINDING_FITS;
        return advice;
    }
    buffer_printf(text, ", so logins can fail under load. Lower the pools' sizes, or cap their sum with "
                        "max_db_connections or connection_budget.");
    advice.finding = FINDING_CAN_EXCEED;
    advice.setting = "max_db_connections";
    return advice;
}
