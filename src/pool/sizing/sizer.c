#include "pool/sizer.h"

#include <sys/param.h>

#include "search.h"

#define PATIENCE_WITH_IDLENESS SECONDS(5)
#define KEEP_SURPLUS SECONDS(45)

#define SHORTEST_STALL MILLISECONDS(200)
#define LONGEST_STALL SECONDS(1)
#define STALL_RECURRENCE SECONDS(5)
#define SHORTEST_FLOOR_LIFE SECONDS(20)

#define LONGEST_BURST SECONDS(3)
#define CALM_AFTER_BURST SECONDS(1)
#define BURST_MEMORY SECONDS(60)
#define BURST_WAIT_SHARE 0.3

enum {
    GAPS_PER_STALL = 10
};

const char *sizer_reason_text(enum sizer_reason reason)
{
    static const char *const texts[] = {
        [SIZED_AS_CONFIGURED] = "no smaller size has proven as good",
        [SIZED_SMALLER_IS_AS_GOOD] = "a larger size did no better",
        [SIZED_LARGER_IS_BETTER] = "a smaller size did worse",
        [SIZED_FOR_BURSTS] = "bursts had to queue under a smaller size",
        [SIZED_FOR_STALLS] = "transactions stalled under a smaller size",
    };
    return texts[reason];
}

/* Stalls: those who have a connection may be waiting for someone in the queue. */

/* One stall may have been the server's. If there is another, the size was too small. */
static void end_stall(struct sizer *sizer)
{
    struct stall *stall = &sizer->stall;
    bool speaks_against_trial = stall->size > sizer->size;
    if (speaks_against_trial) {
        search_lose_trial(sizer);
    } else if (sizer->now < stall->recurs_until) {
        bool is_habitual = stall->floor > 0 && sizer->now < stall->floor_until + LONGEST_PAUSE;
        stall->floor_life = is_habitual ? MIN(2 * stall->floor_life, LONGEST_PAUSE) : SHORTEST_FLOOR_LIFE;
        stall->floor_until = sizer->now + stall->floor_life;
        stall->floor = stall->size < sizer->size ? sizer->size : sizer->in_force;
        search_adopt(sizer, stall->floor, SIZED_FOR_STALLS);
    }
    search_drop_trial(sizer);
    if (!speaks_against_trial)
        stall->recurs_until = sizer->now + STALL_RECURRENCE;
    stall->size = 0;
    stall->silent_for = 0;
}

/* After shrinking, nobody gets a connection until the transactions that are under way have ended. */
static uint64_t stall_limit(const struct sizer *sizer)
{
    if (sizer->last_busy > sizer->in_force)
        return LONGEST_STALL;
    const struct window *usual = &sizer->usual;
    double held_for = window_response_time(usual) * (1 - MIN(load_wait_share(&usual->counts), 1));
    uint64_t usual_silence = MAX(GAPS_PER_STALL * sizer->stall.usual_gap, (uint64_t)(2 * held_for));
    return MAX(SHORTEST_STALL, MIN(usual_silence, LONGEST_STALL));
}

/* Returns whether it has the say. Completions cannot tell when one begins, as pinned clients have those too,
 * and assignments cannot tell when it ends, as growing makes those. */
static bool watch_for_stall(struct sizer *sizer, const struct load_sample *sample)
{
    struct stall *stall = &sizer->stall;
    bool is_blocked = sample->waiting > 0 && sample->busy >= sizer->in_force && sizer->in_force < sizer->most;
    if (stall->size == 0) {
        uint64_t assignments = sample->counts.assignments;
        if (assignments > 0)
            stall->usual_gap =
                (3 * stall->usual_gap + (stall->silent_for + sample->elapsed) / assignments) / 4;
        stall->silent_for = is_blocked && assignments == 0 ? stall->silent_for + sample->elapsed : 0;
        if (stall->silent_for < stall_limit(sizer))
            return false;
        stall->size = sizer->in_force;
    } else if (sample->counts.transactions > 0 || sample->waiting + sample->busy == 0) {
        end_stall(sizer);
        return true;
    }
    if (is_blocked)
        sizer->in_force = MAX(sizer->size, search_scaled_size(sizer, sizer->in_force, 2));
    return true;
}

/* A queue that is gone again before a trial could show what it is good for gets the benefit of the doubt. */
static void watch_for_burst(struct sizer *sizer, const struct load_sample *sample)
{
    struct burst *burst = &sizer->burst;
    bool is_blocked = sample->waiting > 0 && sample->busy >= sizer->in_force;
    if (is_blocked || load_wait_share(&sample->counts) >= BURST_WAIT_SHARE) {
        /* A short one falls between two samples. Waits for new connections are not the size's fault. */
        burst->has_opened |= sample->opening > 0 || sample->open > sizer->last_open || sizer->was_opening;
        burst->has_filled_pool |= is_blocked || (sample->open >= sizer->in_force && !burst->has_opened);
        load_counts_add(&burst->counts, &sample->counts, 1);
        burst->length += burst->calm_for + sample->elapsed;
        burst->calm_for = 0;
        burst->is_own_doing |= sizer->in_force < sizer->size && burst->length == sample->elapsed;
        if (burst->length > LONGEST_BURST)
            sizer->bursty_until = 0;
    } else if (burst->length > 0 && (burst->calm_for += sample->elapsed) >= CALM_AFTER_BURST) {
        /* A pool that stays busy at its limit has had a slow moment, and no reason to stop searching. */
        bool is_plausible = sizer->size < sizer->most || sample->busy < sizer->most / 2;
        if (is_plausible && burst->length <= LONGEST_BURST && burst->has_filled_pool &&
            !burst->is_own_doing && load_wait_share(&burst->counts) >= BURST_WAIT_SHARE) {
            search_adopt(sizer, search_scaled_size(sizer, sizer->size, 2), SIZED_FOR_BURSTS);
            sizer->bursty_until = sizer->now + BURST_MEMORY;
        }
        *burst = (struct burst){0};
    }
}

/* Trials go back and forth, and must not open and close connections as they do. */
static void update_keep(struct sizer *sizer)
{
    int needed = MAX(sizer->in_force, search_scaled_size(sizer, sizer->size, 2));
    if (needed >= sizer->keep || sizer->now >= sizer->keep_until) {
        sizer->keep = needed;
        sizer->keep_until = sizer->now + KEEP_SURPLUS;
    }
}

void sizer_init(struct sizer *sizer, int least, int most)
{
    *sizer = (struct sizer){.least = MAX(least, 1), .most = most, .size = most};
    search_init(sizer);
    update_keep(sizer);
}

void sizer_observe(struct sizer *sizer, const struct load_sample *sample)
{
    bool is_idle = sample->counts.transactions == 0 && sample->busy + sample->waiting == 0;
    sizer->now += sample->elapsed;
    sizer->idle_for = is_idle ? sizer->idle_for + sample->elapsed : 0;
    sizer->last_busy = sample->busy;
    if (watch_for_stall(sizer, sample) || sample->is_disturbed) {
        sizer->burst = (struct burst){0};
        if (sizer->stall.size == 0)
            search_drop_trial(sizer);
    } else {
        watch_for_burst(sizer, sample);
        if (!is_idle)
            search_measure(sizer, sample);
        else if (sizer->idle_for >= PATIENCE_WITH_IDLENESS)
            search_drop_trial(sizer);
    }
    sizer->last_open = sample->open;
    sizer->was_opening = sample->opening > 0;
    update_keep(sizer);
}
