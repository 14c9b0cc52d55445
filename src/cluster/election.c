#include "election.h"

static bool has_answered(const struct candidate *candidate)
{
    return candidate->finding == FOUND_PRIMARY || candidate->finding == FOUND_STANDBY;
}

static size_t count_found(const struct candidate *candidates, size_t count, enum finding finding)
{
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        found += candidates[i].finding == finding;
    return found;
}

/* Having a primary breaks a tie only if no host is missing, as that could be the other system's primary. */
static size_t support_for(uint64_t system, const struct candidate *candidates, size_t count)
{
    size_t hosts = 0;
    bool has_primary = false, all_answered = true;
    for (const struct candidate *candidate = candidates; candidate < candidates + count; candidate++) {
        bool belongs = has_answered(candidate) && candidate->system == system;
        hosts += belongs;
        has_primary |= belongs && candidate->finding == FOUND_PRIMARY;
        all_answered &= has_answered(candidate);
    }
    return 2 * hosts + (has_primary && all_answered);
}

/* 0 if there is a tie. */
static uint64_t prevailing_system(const struct candidate *candidates, size_t count)
{
    uint64_t best = 0;
    size_t most = 0;
    bool tied = false;
    for (const struct candidate *candidate = candidates; candidate < candidates + count; candidate++) {
        if (!has_answered(candidate) || candidate->system == best)
            continue;
        size_t support = support_for(candidate->system, candidates, count);
        if (support < most)
            continue;
        tied = support == most;
        best = candidate->system;
        most = support;
    }
    return tied ? 0 : best;
}

static bool belongs_to(const struct lineage *lineage, const struct candidate *candidate)
{
    return has_answered(candidate) && candidate->system == lineage->system;
}

static bool has_best_claim(const struct lineage *lineage, const struct candidate *candidate)
{
    return belongs_to(lineage, candidate) && candidate->finding == FOUND_PRIMARY &&
           candidate->timeline == lineage->timeline;
}

static enum objection objection_to(const struct candidate *candidate, const struct lineage *lineage,
                                   size_t claimants)
{
    if (lineage->system == 0)
        return OBJECTION_UNCLEAR_SYSTEM;
    if (!belongs_to(lineage, candidate))
        return OBJECTION_OTHER_SYSTEM;
    if (candidate->finding == FOUND_STANDBY)
        return OBJECTION_NONE;
    if (!has_best_claim(lineage, candidate))
        return OBJECTION_DEPOSED;
    return claimants > 1 ? OBJECTION_DISPUTED : OBJECTION_NONE;
}

/* With no host missing, the answers say all there is: the cluster may have been restored or made anew. */
static void forget_the_past(struct lineage *lineage, const struct candidate *candidates, size_t count)
{
    bool has_member = false;
    for (size_t i = 0; i < count; i++) {
        if (!has_answered(&candidates[i]))
            return;
        has_member |= belongs_to(lineage, &candidates[i]);
    }
    *lineage = (struct lineage){.system = has_member ? lineage->system : 0};
}

int elect(struct lineage *lineage, struct candidate *candidates, size_t count)
{
    /* Any host that is still to be heard may know of a later timeline. */
    bool all_heard = count_found(candidates, count, FOUND_NOTHING_YET) == 0;
    forget_the_past(lineage, candidates, count);
    if (lineage->system == 0 && all_heard)
        lineage->system = prevailing_system(candidates, count);
    for (size_t i = 0; i < count; i++) {
        if (belongs_to(lineage, &candidates[i]) && candidates[i].timeline > lineage->timeline)
            lineage->timeline = candidates[i].timeline;
    }
    size_t claimants = 0;
    for (size_t i = 0; i < count; i++)
        claimants += has_best_claim(lineage, &candidates[i]);

    int primary = NO_PRIMARY;
    for (struct candidate *candidate = candidates; candidate < candidates + count; candidate++) {
        bool is_judged = all_heard && has_answered(candidate);
        candidate->objection = is_judged ? objection_to(candidate, lineage, claimants) : OBJECTION_NONE;
        if (!is_judged)
            candidate->role = candidate->finding == FOUND_DOWN ? HOST_DOWN : HOST_UNKNOWN;
        else if (candidate->objection != OBJECTION_NONE)
            candidate->role = HOST_REFUSED;
        else
            candidate->role = candidate->finding == FOUND_PRIMARY ? HOST_PRIMARY : HOST_REPLICA;
        if (candidate->role == HOST_PRIMARY)
            primary = (int)(candidate - candidates);
    }
    return primary;
}
