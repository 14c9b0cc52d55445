/* What to ask each host, and when. */
#include <limits.h>
#include <sys/param.h>

#include "watch.h"

/* How often the standbys are asked while the primary is missing, or slow to answer. */
#define SEARCH_INTERVAL MILLISECONDS(50)
/* Hurried samples come at most this often, after a burst. */
#define HURRY_PAUSE (MILLISECONDS(1) / 2)
#define HURRY_BURST (8 * HURRY_PAUSE)

static bool has_followers(const struct watch *watch)
{
    for (size_t i = 0; i < watch->count; i++) {
        if (watch->members[i].follower.goal != 0)
            return true;
    }
    return false;
}

static uint64_t sample_due(const struct watch *watch)
{
    const struct history *history = &watch->history;
    uint64_t due = UINT64_MAX;
    if (watch->hurried_at >= history->latest.asked_at)
        due = clock_since(watch->hurry_clock, HURRY_BURST);
    if (history->unflushed_since != 0 && !history->tail_reported && has_followers(watch))
        due = MIN(due, history->unflushed_since + TAIL_PATIENCE);
    return due;
}

static uint64_t status_due(const struct member *member, bool is_searching)
{
    const struct watch *watch = member->watch;
    const struct monitoring *monitoring = &watch->orders.monitoring;
    uint64_t interval = MIN(monitoring->interval, monitoring->timeout / 2);
    uint64_t routine =
        member->probe.reading.asked_at + (is_searching ? MIN(interval, SEARCH_INTERVAL) : interval);
    uint64_t special = member == watch->primary ? sample_due(watch) : follower_next_poll(&member->follower);
    return MIN(routine, special);
}

static uint64_t ask_what_is_due(struct member *member, bool is_searching, uint64_t now)
{
    struct watch *watch = member->watch;
    if (!probe_is_ready(&member->probe))
        return UINT64_MAX;
    if (member == watch->primary && watch->wants_flush) {
        watch->wants_flush = false;
        if (has_followers(watch)) {
            probe_ask_flush(&member->probe);
            return UINT64_MAX;
        }
    }
    uint64_t due = status_due(member, is_searching);
    if (now < due)
        return due;
    if (member == watch->primary)
        watch->hurry_clock = MAX(watch->hurry_clock, now) + HURRY_PAUSE;
    probe_ask_status(&member->probe);
    return UINT64_MAX;
}

/* From when on another host may have been promoted. */
static uint64_t search_begins(const struct watch *watch)
{
    if (!watch->shared->cluster.follows_roles)
        return UINT64_MAX;
    const struct probe *probe = watch->primary ? &watch->primary->probe : NULL;
    if (probe == NULL || probe->line == NULL)
        return 0;
    return probe->question != QUESTION_NONE ? probe->asked_at + SEARCH_INTERVAL : UINT64_MAX;
}

/* The allowance comes first: by the time it has fallen, no more connections are being opened. */
static int connections_held(const struct member *member)
{
    struct shared *shared = member->watch->shared;
    pthread_mutex_lock(&shared->lock);
    int obeyed = shared_host_of(member)->obeyed;
    pthread_mutex_unlock(&shared->lock);
    int connections = member->host->connections;
    return obeyed == INT_MAX ? connections : MAX(obeyed, connections);
}

uint64_t watch_ask(struct watch *watch, uint64_t now)
{
    uint64_t search_at = search_begins(watch), due = UINT64_MAX;
    for (struct member *member = watch->members; member < watch->members + watch->count; member++) {
        uint64_t census = allotment_review(&member->allotment, &member->probe, connections_held(member), now);
        uint64_t status = ask_what_is_due(member, now >= search_at, now);
        due = MIN(MIN(due, probe_patience(&member->probe, now)), MIN(census, status));
    }
    search_at = search_begins(watch);
    return now < search_at ? MIN(due, search_at) : due;
}
