#include "freshness.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    PAGE_HEADER_SIZE = 20,     /* before alignment */
    SEGMENT_HEADER_EXTRA = 16, /* on a segment's first page */
};

#define MIN_POLL_PAUSE (MILLISECONDS(1) / 4)

uint64_t wal_record_end(struct wal_layout layout, uint64_t insert_position)
{
    uint64_t header = roundup((uint64_t)PAGE_HEADER_SIZE, layout.alignment);
    if (insert_position % layout.segment_size < layout.page_size)
        header += SEGMENT_HEADER_EXTRA;
    return insert_position % layout.page_size == header ? insert_position - header : insert_position;
}

/* Drops the sample that leaves the smallest gap for its age, so that any lag keeps about the same precision.
 */
static void thin_out(struct history *history, uint64_t now)
{
    struct sample *samples = history->samples;
    size_t victim = 1;
    double least = 0;
    for (size_t i = 1; i + 1 < history->count; i++) {
        double loss = (double)(samples[i + 1].asked_at - samples[i - 1].asked_at) /
                      (double)(now - samples[i + 1].asked_at + 1);
        if (i == 1 || loss < least) {
            victim = i;
            least = loss;
        }
    }
    samples[victim + 1].since = samples[victim].since;
    history->count--;
    memmove(&samples[victim], &samples[victim + 1], (history->count - victim) * sizeof *samples);
}

static void track_tail(struct history *history, const struct reading *reading)
{
    bool has_tail = reading->flushed < reading->position;
    if (!has_tail || history->unflushed_since == 0 || reading->flushed != history->latest.flushed) {
        history->unflushed_since = has_tail ? reading->asked_at : 0;
        history->tail_reported = false;
    }
}

void history_add(struct history *history, const struct reading *reading)
{
    /* A later sample says more than an earlier one that is no easier to reach. */
    uint64_t since = reading->asked_at;
    while (history->count > 0 && history->samples[history->count - 1].position >= reading->position)
        since = history->samples[--history->count].since;
    if (history->count == MAX_SAMPLES)
        thin_out(history, reading->asked_at);
    history->samples[history->count++] = (struct sample){reading->asked_at, reading->position, since};
    track_tail(history, reading);
    history->latest = *reading;
}

bool history_has_new_tail(struct history *history)
{
    bool is_new = history->unflushed_since != 0 && !history->tail_reported &&
                  clock_expired(history->latest.asked_at, history->unflushed_since, TAIL_PATIENCE);
    history->tail_reported |= is_new;
    return is_new;
}

static const struct sample *last_reached(const struct history *history, uint64_t position)
{
    size_t count = history->count;
    while (count > 0 && history->samples[count - 1].position > position)
        count--;
    return count > 0 ? &history->samples[count - 1] : NULL;
}

/* The earliest time there is, if the replica has replayed no commit since it started. */
static uint64_t estimate_from_commit_time(const struct reading *replica, const struct reading *primary)
{
    uint64_t lag = clock_since(primary->clock, replica->clock);
    return replica->clock != 0 && lag < primary->asked_at ? primary->asked_at - lag : 1;
}

static void time_catching_up(struct follower *follower, const struct history *history, uint64_t now)
{
    if (follower->goal != 0 && follower->fresh_as_of >= follower->goal) {
        uint64_t taken = clock_since(now, follower->goal);
        if (taken >= STUCK_AFTER)
            follower->catch_up_count = 0;
        else
            follower->catch_ups[follower->catch_up_count++ % CATCH_UP_WINDOW] = taken;
        follower->goal = 0;
    }
    if (follower->goal == 0 && follower->fresh_as_of < history->latest.asked_at &&
        follower->floor <= history->latest.position)
        follower->goal = history->latest.asked_at;
}

/* Positions compare only along one history. A timeline's number alone does not prove that: two promotions can
 * pick the same one, and a standby may report too low a number. So a replica that is beyond the primary is
 * never believed again, and the samples that it had already passed when it was first seen do not count. */
static bool is_following(struct follower *follower, const struct history *history)
{
    if (history->count == 0 || follower->latest.timeline != history->latest.timeline)
        return false;
    if (follower->floor == 0)
        follower->floor = follower->latest.position;
    follower->has_diverged |=
        follower->read_at < history->latest.asked_at && follower->latest.position > history->latest.position;
    return !follower->has_diverged;
}

void follower_compare(struct follower *follower, const struct history *history, uint64_t now)
{
    if (!is_following(follower, history)) {
        follower->fresh_as_of = follower->current_as_of = follower->goal = follower->catch_up_count = 0;
        return;
    }
    if (follower->floor > history->latest.position)
        return;
    time_catching_up(follower, history, now);
    const struct sample *reached = last_reached(history, follower->latest.position);
    if (reached != NULL && reached->position >= follower->floor)
        follower->fresh_as_of = MAX(follower->fresh_as_of, reached->asked_at);
    uint64_t current =
        reached ? reached->asked_at : estimate_from_commit_time(&follower->latest, &history->latest);
    follower->current_as_of = MAX(follower->current_as_of, current);
    time_catching_up(follower, history, now);
}

void follower_read(struct follower *follower, const struct history *history, const struct reading *reading,
                   uint64_t now)
{
    /* Each source of a standby's timeline can only be too low. */
    uint32_t timeline = MAX(follower->latest.timeline, reading->timeline);
    follower->latest = *reading;
    follower->latest.timeline = timeline;
    follower->read_at = now;
    follower_compare(follower, history, now);
}

uint64_t follower_next_poll(const struct follower *follower)
{
    uint64_t asked_at = follower->latest.asked_at;
    if (follower->goal == 0)
        return UINT64_MAX;
    if (asked_at < follower->goal)
        return follower->goal;
    return asked_at + MAX(MIN_POLL_PAUSE, (asked_at - follower->goal) / 2);
}

uint64_t follower_lag(const struct follower *follower, const struct history *history, uint64_t now)
{
    const struct sample *reached = last_reached(history, follower->latest.position);
    if (reached == NULL)
        return clock_since(now,
                           follower->latest.clock != 0 ? follower->current_as_of : history->samples[0].since);
    return reached + 1 < history->samples + history->count ? clock_since(now, reached[1].since) : 0;
}

static int compare_times(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

uint64_t follower_catch_up_time(const struct follower *follower, uint64_t now)
{
    uint64_t waited = follower->goal != 0 ? clock_since(now, follower->goal) : 0;
    size_t count = MIN(follower->catch_up_count, (size_t)CATCH_UP_WINDOW);
    if (count == 0 || waited >= STUCK_AFTER)
        return UINT64_MAX;
    uint64_t times[CATCH_UP_WINDOW];
    memcpy(times, follower->catch_ups, sizeof times);
    qsort(times, count, sizeof *times, compare_times);
    return MAX(times[(count - 1) / 2], waited);
}
