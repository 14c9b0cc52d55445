/* Samples the pools on the control thread, for their sizers and for SHOW ADVICE. */
#pragma once

#include "pool/sampling.h"

void sampler_start(void);
/* Not in session mode, where a client keeps its connection whatever it does. */
bool pool_is_adaptive(const struct pool *pool);
/* NULL for a pool of fixed size, or one that has not been sampled yet. */
const struct sizer *pool_sizer(const struct pool *pool);
