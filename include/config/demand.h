/* How many connections a set of pools can open together. All zeroes is a set without pools. */
#pragma once

#include "config/config.h"

#define DEMAND_UNLIMITED (1LL << 40)

struct demand {
    struct demand_group *databases;
    struct demand_group *users;
};

/* A NULL user stands for one that has no limit. The names must outlive the set. */
void demand_add(struct demand *demand, const char *database, const char *user,
                const struct pool_limits *limits);
/* Each pool that the configuration foresees for the entry: that of its forced user, or else one for every
 * known user who is not there for the console, and at least one. */
void demand_add_entry(struct demand *demand, const struct config *config,
                      const struct config_database *entry);
/* Sizes and reserves, as far as max_db_connections and max_user_connections allow; at most
 * DEMAND_UNLIMITED. */
long long demand_most(const struct demand *demand);
void demand_free(struct demand *demand);

/* The users whose pools demand_add_entry counts, each once. NULL stands for one that is not known. */
void config_each_pool_user(const struct config *config, const struct config_database *entry,
                           void (*visit)(void *context, const char *user), void *context);
