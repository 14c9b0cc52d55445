/* Filling a snapshot, before anyone else can see it. */
#pragma once

#include "config/config.h"

/* Holds the defaults. */
struct config *snapshot_new(void);
/* Each of these replaces an earlier entry of that name. The first two return an entry with its defaults. */
struct config_database *snapshot_add_database(struct config *config, const char *name);
struct config_user *snapshot_add_user(struct config *config, const char *name);
struct config_peer *snapshot_add_peer(struct config *config, int id);
void snapshot_add_secret(struct config *config, const char *name, const char *secret);
void snapshot_finish(struct config *config);
