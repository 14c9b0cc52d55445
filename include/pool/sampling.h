/* Between a pool and those who measure and size it. */
#pragma once

#include "pool/advice.h"
#include "pool/pool.h"

/* The control thread's. Its pool frees it. */
struct pool_watch {
    struct load_record record;
    struct load_sample sample; /* the latest */
    struct load_counts totals;
    uint64_t sampled_at;
    uint64_t pressed_for; /* by a queue or many busy connections, since the server was last asked why */
    struct sizer *sizer;  /* NULL for a fixed size */
};

void pool_watch_free(struct pool_watch *watch);
/* Not in session mode, where a client keeps its connection whatever it does. */
bool pool_is_adaptive(const struct pool *pool);
/* NULL for a pool of fixed size, or one that has not been sampled yet. */
const struct sizer *pool_sizer(const struct pool *pool);

/* The rest is for any thread. */

/* Fills in what the pool knows of itself, which is all but the counts and what its connections are doing. */
void pool_sample(struct pool *pool, struct load_sample *sample);
/* One look at the server, over one of the pool's connections. */
void pool_note_activity(struct pool *pool, struct activity activity);
/* How many connections may be at work, and how many stay open. 0 is as many as are configured. */
void pool_adapt(struct pool *pool, int size, int most_kept);
