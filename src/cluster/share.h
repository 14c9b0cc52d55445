/* One instance's share of a host's connection_budget. No I/O.
 *
 * Each instance publishes a claim that is never less than the connections it holds or may open. To grow, it
 * raises its claim, then reads the others', and takes only what fits beside them. Of two that grow at once,
 * at least one sees the other's raised claim, so the sum stays within the budget. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/clock.h"

#define CLAIM_PREFIX "pgcarpool monitor"
/* How long a claim counts after it was last seen, as its monitor may only be reconnecting. */
#define CLAIM_GRACE SECONDS(1)

enum {
    CLAIM_TEXT_SIZE = 64 /* what fits in application_name */
};

struct claim {
    uint64_t instance;
    int budget;
    int amount;
};

/* All zeroes, but for `own.instance`, is a newcomer. */
struct share {
    struct claim own; /* `amount` is what the host is known to show */
    int budget;       /* the least of all claims' */
    int fair;         /* its part of that */
    int allowance;
    int target;   /* what to claim next, if the pools hold no more */
    bool is_away; /* since the last census */
    struct rival {
        struct claim claim;
        uint64_t seen_at;
    } * rivals;
    size_t rival_count;
};

void claim_format(struct claim claim, char text[CLAIM_TEXT_SIZE]);
bool claim_parse(const char *text, struct claim *claim);

/* The claim to publish. `held` is the greater of the allowance that the pools obey and their connections. */
int share_claim(const struct share *share, int held);
/* Takes all the claims that the host showed after `own.amount` was published. They may repeat an instance. */
void share_count(struct share *share, const struct claim *claims, size_t count, uint64_t now);
/* The host may have lost the claim, and the others may have divided it. */
void share_lapse(struct share *share);
void share_free(struct share *share);
