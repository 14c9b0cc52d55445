/* max_db_connections and max_user_connections, which pools share. Call without any lock. */
#pragma once

#include "pool/pool.h"

/* Whether the pool may open one more connection. With `needed`, a refusal asks another pool to give way. */
bool budget_claim(struct pool *pool, bool needed, uint64_t now);
void budget_return(struct pool *pool);
