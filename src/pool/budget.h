/* max_db_connections, max_user_connections and connection_budget, which pools share. Call without any lock.
 */
#pragma once

#include "pool/pool.h"

/* Between two claims of a pool that is refused. */
#define BUDGET_RETRY_PAUSE MILLISECONDS(50)

enum claim {
    CLAIM_SPARE,   /* takes only room that is free */
    CLAIM_NEEDED,  /* a refusal asks another pool to give way */
    CLAIM_OUTSIDE, /* or even this one */
};

/* Whether the pool may open one more connection. */
bool budget_claim(struct pool *pool, enum claim claim, uint64_t now);
/* How many more connections the limits allow; INT_MAX if there are none. */
int budget_room(const struct pool *pool);
/* For connections that close, or that another process has. */
void budget_change(struct pool *pool, int change);
