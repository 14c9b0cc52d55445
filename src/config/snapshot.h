/* Filling a snapshot, before anyone else can see it. */
#pragma once

#include "config/config.h"
#include "util/array.h"

/* Holds the defaults. */
struct config *snapshot_new(void);
/* Has the settings and entries of `running`, but nothing yet that comes from the other files. */
struct config *snapshot_derive(const struct config *running);
/* Each of these replaces an earlier entry of that name, and returns one with its defaults. */
struct config_database *snapshot_add_database(struct config *config, const char *name);
struct config_user *snapshot_add_user(struct config *config, const char *name);
struct config_peer *snapshot_add_peer(struct config *config, int id);
void snapshot_finish(struct config *config);
/* Like config_next_database, with the fallback entry last. */
const struct config_database *snapshot_next_entry(const struct config *config,
                                                  const struct config_database *previous);

/* For the parts of a snapshot. */

static inline void add_reference(atomic_uint *references)
{
    atomic_fetch_add_explicit(references, 1, memory_order_relaxed);
}

/* Whether it was the last. */
static inline bool drop_reference(atomic_uint *references)
{
    return atomic_fetch_sub_explicit(references, 1, memory_order_acq_rel) == 1;
}
