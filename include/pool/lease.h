/* How two processes share a pool's limits during a takeover. The new one counts the old one's connections as
 * ceded seats. The old one has a token for each, and opens nothing without one. */
#pragma once

#include "pool/pool.h"

/* What the old process tells the new about a pool. */
struct lease_report {
    int inside_change; /* of its tokens, since its last report */
    int outside_change;
    struct lease_demand demand;
    int connections; /* for its own use */
};

/* For the old process's control thread. */

/* With the workers halted: from now on each pool is held to what it has, until leases_end. */
void leases_begin(void);
void leases_end(void);
/* Gives up the tokens that are not needed. Returns false if there is nothing new to tell. */
bool lease_report(struct pool *pool, uint64_t now, struct lease_report *report);
/* `granted` more tokens, and how many connections the pool is to keep at most. */
void lease_amend(struct pool *pool, int granted, int target);
/* From any thread: a connection has gone to the new process, with its token. */
void lease_hand_over(struct pool *pool);

/* For the new process's control thread. */

void cession_update(struct pool *pool, const struct lease_report *report);
/* Decides the old process's target, and whether it gets one more token. Returns false if there is nothing new
 * to tell. */
bool cession_review(struct pool *pool, uint64_t now, int *granted, int *target);
/* The old process is gone. */
void cession_end(struct pool *pool);
/* From any thread: a ceded seat becomes a connection's. Follow with seat_init and SEAT_LOGIN. */
void cession_take_back(struct pool *pool);
