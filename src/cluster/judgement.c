/* From what the probes have found to roles, and the log's account of them. */
#include <inttypes.h>
#include <stdlib.h>

#include "util/log.h"
#include "watch.h"

static char *explain_objection(const struct member *member, const struct lineage *lineage)
{
    const struct probe *probe = &member->probe;
    switch (member->objection) {
    case OBJECTION_UNCLEAR_SYSTEM:
        return xstrdup("the hosts have different system identifiers, and none prevails");
    case OBJECTION_OTHER_SYSTEM:
        return xasprintf("its system identifier is %" PRIu64 ", and the cluster's is %" PRIu64,
                         probe->introduction.system, lineage->system);
    case OBJECTION_DEPOSED:
        return xasprintf("it acts as a primary on timeline %" PRIu32
                         ", and the cluster is on timeline %" PRIu32,
                         probe->reading.timeline, lineage->timeline);
    default:
        return xasprintf("another host also acts as a primary on timeline %" PRIu32, probe->reading.timeline);
    }
}

static char *explain(const struct member *member, enum host_role before)
{
    const struct probe *probe = &member->probe;
    if (member->role == HOST_REFUSED)
        return explain_objection(member, &member->watch->lineage);
    if (member->role == HOST_DOWN || member->role == HOST_UNKNOWN)
        return xstrdup(probe->error);
    return xasprintf("it %s on timeline %" PRIu32,
                     member->role == HOST_REPLICA ? "is in recovery"
                     : before == HOST_REPLICA     ? "has been promoted, and takes writes"
                                                  : "takes writes",
                     probe->reading.timeline);
}

static void give_role(struct member *member, enum host_role role, enum objection objection)
{
    enum host_role before = member->role;
    if (role == before && objection == member->objection)
        return;
    member->role = role;
    member->objection = objection;
    char *cause = explain(member, before);
    if (role == HOST_REFUSED)
        snprintf(member->probe.error, sizeof member->probe.error, "%s", cause);
    log_write(role == HOST_PRIMARY || role == HOST_REPLICA ? LEVEL_LOG : LEVEL_WARNING,
              "host %s:%d is now %s (was %s): %s", member->host->name, member->host->port,
              host_role_name(role), host_role_name(before), cause);
    free(cause);
}

/* Says once why a replica gets no reads. The replicas of a new primary need a moment to find it. */
static void note_if_astray(struct member *member, uint64_t now)
{
    const struct watch *watch = member->watch;
    const struct follower *follower = &member->follower;
    const struct history *history = &watch->history;
    bool is_astray = member->role == HOST_REPLICA && follower->read_at != 0 && history->count > 0 &&
                     (follower->has_diverged || (follower->latest.timeline < history->latest.timeline &&
                                                 clock_expired(now, watch->sampled_since, STUCK_AFTER)));
    if (is_astray && !member->is_astray) {
        char *error = member->probe.error;
        if (follower->has_diverged)
            snprintf(error, HOST_ERROR_SIZE, "it has replayed WAL that the primary does not have");
        else
            snprintf(error, HOST_ERROR_SIZE,
                     "it shows timeline %" PRIu32 ", and the primary is on %" PRIu32 "%s",
                     follower->latest.timeline, history->latest.timeline,
                     member->probe.introduction.sees_receiver
                         ? ""
                         : "; grant pg_monitor to monitor_user, or a switch of timeline shows only at the "
                           "replica's next restartpoint");
        log_write(LEVEL_WARNING, "host %s:%d gets no reads: %s", member->host->name, member->host->port,
                  error);
    }
    member->is_astray = is_astray;
}

static struct candidate candidate_of(const struct member *member, bool is_first_round)
{
    const struct probe *probe = &member->probe;
    bool is_overdue = probe->finding == FOUND_NOTHING_YET && !is_first_round;
    return (struct candidate){.finding = is_overdue ? FOUND_NO_ENTRY : probe->finding,
                              .system = probe->introduction.system,
                              .timeline = probe->reading.timeline};
}

uint64_t watch_judge(struct watch *watch, uint64_t now)
{
    struct candidate candidates[CONFIG_MAX_HOSTS];
    bool is_first_round = now < watch->began_at + FIRST_ROUND;
    for (size_t i = 0; i < watch->count; i++)
        candidates[i] = candidate_of(&watch->members[i], is_first_round);
    int primary = elect(&watch->lineage, candidates, watch->count);
    watch->primary = primary != NO_PRIMARY ? &watch->members[primary] : NULL;
    for (size_t i = 0; i < watch->count; i++) {
        give_role(&watch->members[i], candidates[i].role, candidates[i].objection);
        note_if_astray(&watch->members[i], now);
    }
    return is_first_round ? watch->began_at + FIRST_ROUND : UINT64_MAX;
}
