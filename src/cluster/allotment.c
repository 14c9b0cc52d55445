#include "allotment.h"

#include <limits.h>
#include <sys/param.h>

#include "util/log.h"

/* Between two censuses, with something new to claim and while waiting for others to give way. */
#define CLAIM_PAUSE MILLISECONDS(2)
#define SHORTFALL_PAUSE MILLISECONDS(50)

void allotment_init(struct allotment *allotment, uint64_t instance, int allowance)
{
    *allotment = (struct allotment){.share.own.instance = instance, .allowance = allowance};
}

static int budget_of(const struct probe *probe)
{
    struct connection_budget budget = probe->orders->monitoring.budget;
    if (!budget.is_percent)
        return budget.amount;
    return MAX(1, (int)((long long)probe->introduction.max_connections * budget.amount / 100));
}

/* The claim goes with the connection that showed it. */
static void turn_off(struct allotment *allotment, struct probe *probe)
{
    if (allotment->share.own.budget != 0)
        probe_verify(probe);
    share_free(&allotment->share);
    allotment_init(allotment, allotment->share.own.instance, INT_MAX);
}

void allotment_heed(struct allotment *allotment, struct probe *probe)
{
    if (probe->orders->monitoring.budget.amount == 0)
        turn_off(allotment, probe);
    else if (probe->finding == FOUND_DOWN) /* when it is back, a newcomer may be there first */
        allotment->allowance = 0;
}

uint64_t allotment_review(struct allotment *allotment, struct probe *probe, int held, uint64_t now)
{
    struct share *share = &allotment->share;
    if (probe->orders->monitoring.budget.amount == 0 || !probe_is_ready(probe))
        return UINT64_MAX;

    int claim = share_claim(share, held), budget = budget_of(probe);
    bool has_news = share->is_away || claim != share->own.amount || budget != share->own.budget;
    bool is_unsettled = share->allowance < share->fair || held > share->allowance;
    uint64_t interval = probe->orders->monitoring.interval;
    uint64_t pause = has_news ? CLAIM_PAUSE : is_unsettled ? SHORTFALL_PAUSE : interval;
    uint64_t due = allotment->counted_at + MIN(pause, interval);
    if (now < due)
        return due;
    share->own.budget = budget;
    allotment->offered = claim;
    probe_ask_census(probe, (struct claim){share->own.instance, budget, claim});
    return UINT64_MAX;
}

void allotment_count(struct allotment *allotment, const struct probe *probe, const struct claim *claims,
                     size_t count)
{
    struct share *share = &allotment->share;
    if (share->own.budget == 0)
        return;
    int fair = share->fair;
    size_t rivals = share->rival_count;
    share->own.amount = allotment->offered;
    allotment->counted_at = clock_read();
    share_count(share, claims, count, allotment->counted_at);
    allotment->allowance = share->allowance;
    if (share->fair != fair || share->rival_count != rivals)
        log_write(LEVEL_LOG,
                  "host %s:%d: this instance's share of connection_budget is %d of %d (instances: %zu)",
                  probe->host->name, probe->host->port, share->fair, share->budget, share->rival_count + 1);
}

bool allotment_is_settled(const struct allotment *allotment, const struct probe *probe)
{
    return probe->orders->monitoring.budget.amount == 0 || probe->line == NULL ||
           (allotment->counted_at != 0 && allotment->share.allowance >= allotment->share.target);
}

void allotment_name(const struct allotment *allotment, char text[CLAIM_TEXT_SIZE])
{
    struct claim claim = allotment->share.own;
    claim.amount = MAX(claim.amount, allotment->offered);
    if (claim.budget != 0)
        claim_format(claim, text);
    else
        snprintf(text, CLAIM_TEXT_SIZE, CLAIM_PREFIX);
}
