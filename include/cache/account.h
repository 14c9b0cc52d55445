/* The cache's figures for one database entry. Safe from any thread. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "util/hash.h"

/* Each request that asks for the cache counts once. */
enum cache_outcome {
    CACHE_HIT,
    CACHE_STALE_HIT,
    CACHE_SHARED_HIT, /* by waiting for another's fetch */
    CACHE_MISS,
    CACHE_UNCACHEABLE,
    CACHE_OUTCOMES,
};

/* It lasts as long as the process. */
struct cache_account {
    UT_hash_handle hh;
    char *name;
    unsigned threads;
    _Alignas(64) _Atomic uint64_t entries;
    _Atomic uint64_t bytes;
    _Atomic uint64_t evictions;
    struct {
        _Alignas(64) _Atomic uint64_t of[CACHE_OUTCOMES];
    } outcomes[]; /* each written by one thread */
};

struct cache_figures {
    uint64_t entries;
    uint64_t bytes;
    uint64_t evictions;
    uint64_t outcomes[CACHE_OUTCOMES];
};

/* Creates it at first use. */
struct cache_account *cache_account_named(const char *name, unsigned threads);
/* All zeroes for NULL. */
struct cache_figures cache_account_figures(const struct cache_account *account);
/* Of all accounts together. */
struct cache_figures cache_total_figures(void);

static inline void cache_account_count(struct cache_account *account, unsigned thread,
                                       enum cache_outcome outcome)
{
    _Atomic uint64_t *count = &account->outcomes[thread].of[outcome];
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + 1, memory_order_relaxed);
}
