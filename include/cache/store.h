/* Results by key, and the fetches that are on their way to becoming results. Safe from any thread; time and
 * the limit on memory are arguments. */
#pragma once

#include "cache/account.h"
#include "cache/slots.h"

enum result_state {
    RESULT_PENDING,
    RESULT_FILLED,
    RESULT_UNFIT,     /* it cannot be kept, and the next would be no different */
    RESULT_FAILED,    /* by an error that another attempt would likely meet too */
    RESULT_ABANDONED, /* by its fetcher */
};

/* Counted. Its fetcher writes it until `state` changes, and after that nobody does. */
struct cache_result {
    _Atomic enum result_state state;
    atomic_uint references;
    uint64_t asked_at; /* fixed, like the next two */
    uint64_t lifetime;
    uint64_t unproven_at; /* 0 unless a catalog from after this time has yet to vouch for its statement */
    uint64_t as_of;       /* it has every commit up to then */
    uint64_t settled_at;
    struct bytes reply;

    struct entry *entry; /* these two under its shard's lock: that it is the fetch of, or NULL */
    bool has_waiters;
    uint8_t shard;
    uint16_t slot_count;
    uint16_t slots[];
};

struct cache_question {
    struct bytes key;
    struct cache_account *account;
    const struct slot_set *slots;
    uint64_t changed_at;   /* of those slots, read after the request came */
    uint64_t proven_until; /* the asker's catalog vouches for what ran before this */
    uint64_t now;
    uint64_t ttl;
    uint64_t swr;
    uint64_t limit;
    bool may_wait;
    bool may_refresh;
};

/* The asker gets a reference to each. With none of them, it goes to the server and keeps nothing. */
struct cache_answer {
    struct cache_result *result;
    bool is_stale;
    /* Another's fetch, which no write has overtaken so far. So once filled it is good for this asker,
     * whatever is written meanwhile, if its `as_of` is not before its `asked_at`. */
    struct cache_result *awaited;
    struct cache_result *fetch; /* that the asker has to settle; beside a stale result, its refresh */
};

struct cache_answer cache_ask(const struct cache_question *question);

struct cache_settlement {
    enum result_state state;
    struct bytes reply; /* is copied */
    uint64_t as_of;
    uint64_t now;
    uint64_t limit;
};

/* Drops the fetcher's reference. Returns whether others have waited for it. */
bool cache_settle(struct cache_result *fetch, const struct cache_settlement *settlement);
/* NULL is allowed. */
void cache_result_unref(struct cache_result *result);

/* Frees some of what is expired or invalidated, or beyond a lowered limit. Only one thread may call it. */
void cache_sweep(uint64_t now, uint64_t limit);
void cache_empty(void);
/* Frees all that is expired or invalidated. */
void cache_purge(uint64_t now);
