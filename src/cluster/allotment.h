/* Keeps one host's share of connection_budget up to date, by taking a census now and then. */
#pragma once

#include "probe.h"

struct allotment {
    struct share share;
    int allowance; /* for the pools */
    int offered;   /* the claim of the census under way */
    uint64_t counted_at;
};

/* `allowance` is what the pools go by until the first census. */
void allotment_init(struct allotment *allotment, uint64_t instance, int allowance);
/* Follows the orders and the host's state, before the probe's own review. */
void allotment_heed(struct allotment *allotment, struct probe *probe);
/* `held` is as for share_claim. Returns when to call again at the latest. */
uint64_t allotment_review(struct allotment *allotment, struct probe *probe, int held, uint64_t now);
void allotment_count(struct allotment *allotment, const struct probe *probe, const struct claim *claims,
                     size_t count);
/* Whether it has all that it can get without waiting for others. */
bool allotment_is_settled(const struct allotment *allotment, const struct probe *probe);
/* The application_name for a new connection, so that the claim is on show from its start. */
void allotment_name(const struct allotment *allotment, char text[CLAIM_TEXT_SIZE]);
