#include "share.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "util/alloc.h"

void claim_format(struct claim claim, char text[CLAIM_TEXT_SIZE])
{
    snprintf(text, CLAIM_TEXT_SIZE, CLAIM_PREFIX " %016" PRIx64 " %d/%d", claim.instance, claim.amount,
             claim.budget);
}

bool claim_parse(const char *text, struct claim *claim)
{
    if (strncmp(text, CLAIM_PREFIX, strlen(CLAIM_PREFIX)) != 0)
        return false;
    char *rest, canonical[CLAIM_TEXT_SIZE];
    claim->instance = strtoull(text + strlen(CLAIM_PREFIX), &rest, 16);
    claim->amount = (int)strtol(rest, &rest, 10);
    claim->budget = *rest == '/' ? (int)strtol(rest + 1, NULL, 10) : 0;
    claim_format(*claim, canonical);
    return claim->amount >= 0 && claim->budget > 0 && strcmp(text, canonical) == 0;
}

int share_claim(const struct share *share, int held)
{
    return MAX(MAX(share->allowance, share->target), held);
}

static struct rival *rival_named(struct share *share, uint64_t instance)
{
    for (size_t i = 0; i < share->rival_count; i++) {
        if (share->rivals[i].claim.instance == instance)
            return &share->rivals[i];
    }
    share->rivals = xrealloc(share->rivals, (share->rival_count + 1) * sizeof *share->rivals);
    share->rivals[share->rival_count] = (struct rival){0};
    return &share->rivals[share->rival_count++];
}

static void update_rivals(struct share *share, const struct claim *claims, size_t count, uint64_t now)
{
    for (const struct claim *claim = claims; claim < claims + count; claim++) {
        if (claim->instance == share->own.instance)
            continue;
        struct rival *rival = rival_named(share, claim->instance);
        if (rival->seen_at != now || claim->amount > rival->claim.amount)
            *rival = (struct rival){*claim, now};
    }
    size_t kept = 0;
    for (struct rival *rival = share->rivals; rival < share->rivals + share->rival_count; rival++) {
        /* If the host has restarted, the others are on their way back too. */
        if (share->is_away)
            rival->seen_at = now;
        if (!clock_expired(now, rival->seen_at, CLAIM_GRACE))
            share->rivals[kept++] = *rival;
    }
    share->rival_count = kept;
}

void share_count(struct share *share, const struct claim *claims, size_t count, uint64_t now)
{
    update_rivals(share, claims, count, now);
    int budget = share->own.budget, instances = (int)share->rival_count + 1, rank = 0;
    long long taken = 0;
    for (size_t i = 0; i < share->rival_count; i++) {
        const struct claim *claim = &share->rivals[i].claim;
        budget = MIN(budget, claim->budget);
        rank += claim->instance < share->own.instance;
        taken += claim->amount;
    }
    int fair = budget / instances + (rank < budget % instances);
    int room = taken < budget ? (int)(budget - taken) : 0;
    /* What has been on show all along stays ours, even while a rival's attempt to grow overlaps it. */
    int kept = share->is_away ? 0 : share->allowance;
    share->allowance = MIN(fair, MAX(kept, MIN(room, share->own.amount)));
    share->target = MIN(fair, room);
    share->budget = budget;
    share->fair = fair;
    share->is_away = false;
}

void share_lapse(struct share *share)
{
    share->is_away = true;
}

void share_free(struct share *share)
{
    free(share->rivals);
}
