/* On what terms a statement is cached: what its rule says, and over that what its hint says. */
#pragma once

#include "cache/slots.h"
#include "config/rules.h"

struct cache_terms {
    uint64_t ttl; /* 0 if it is not to be cached */
    uint64_t swr;
    const char *problem; /* with the hint, as a sentence; NULL if there is none */
};

/* `rule` may be NULL, and `hint` is as sql_hint gives it. Adds the slots of at most 2 * CONFIG_MAX_CACHE_TAGS
 * tags. */
struct cache_terms cache_terms_of(const struct config_rule *rule, struct bytes hint, struct slot_set *tags);
