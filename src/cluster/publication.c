/* What the monitor tells the other threads. */
#include <sys/param.h>

#include "watch.h"

static void write_report(const struct member *member, struct host_report *report, uint64_t now)
{
    const struct share *share = &member->allotment.share;
    const struct probe *probe = &member->probe;
    bool has_answered = probe->finding == FOUND_PRIMARY || probe->finding == FOUND_STANDBY;
    *report = (struct host_report){
        .timeline = has_answered ? MAX(probe->reading.timeline, member->follower.latest.timeline) : 0,
        .position = has_answered ? probe->reading.position : 0,
        .has_lag = member->follower.current_as_of != 0,
        .lag_bytes = clock_since(member->watch->history.latest.position, member->follower.latest.position),
        .lag_time = follower_lag(&member->follower, &member->watch->history, now),
        .instances = share->own.budget != 0 ? (int)share->rival_count + 1 : 0,
    };
    memcpy(report->error, probe->error, sizeof report->error);
}

/* Returns whether that is news. */
static bool write_verdict(const struct member *member, struct verdict *verdict)
{
    struct verdict before = *verdict;
    bool is_settled = before.is_settled || (member->probe.finding != FOUND_NOTHING_YET &&
                                            allotment_is_settled(&member->allotment, &member->probe));
    *verdict =
        (struct verdict){member->role, member->allotment.allowance, member->probe.verified_at, is_settled};
    return verdict->role != before.role || verdict->allowance != before.allowance ||
           verdict->verified_at != before.verified_at || is_settled != before.is_settled;
}

void watch_publish(struct watch *watch, uint64_t now)
{
    struct shared *shared = watch->shared;
    bool has_news = false, has_advanced = false;
    pthread_mutex_lock(&shared->lock);
    for (const struct member *member = watch->members; member < watch->members + watch->count; member++) {
        struct host *host = member->host;
        uint64_t catch_up_time = follower_catch_up_time(&member->follower, now);
        has_advanced |= member->follower.fresh_as_of != host->fresh_as_of;
        host->fresh_as_of = member->follower.fresh_as_of;
        host->catch_up_time = catch_up_time;
        write_report(member, &shared_host_of(member)->report, now);
        has_news |= write_verdict(member, &shared_host_of(member)->verdict);
    }
    pthread_mutex_unlock(&shared->lock);
    if (has_news)
        worker_post(worker_count, &shared->tend);
    if (has_advanced)
        cluster_events->advanced();
}
