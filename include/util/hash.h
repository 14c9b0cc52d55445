/* Hashing with a seed that is random per process, so that clients cannot craft collisions. Include this
 * instead of <uthash.h>. */
#pragma once

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

#include "util/alloc.h"

struct hash128 {
    uint64_t low;
    uint64_t high;
};

uint64_t hash_bytes(const void *data, size_t size);
/* Continues a hash: the result depends on `previous` and on the bytes. */
uint64_t hash_more(uint64_t previous, const void *data, size_t size);
/* For a hash that another process has to be able to repeat. */
uint64_t hash_with_seed(uint64_t own_seed, const void *data, size_t size);
struct hash128 hash_bytes_128(const void *data, size_t size);

#define HASH_FUNCTION(key, size, result) ((result) = (unsigned)hash_bytes(key, size))
#define uthash_malloc(size) xmalloc(size)
#include <uthash.h>

/* HASH_DEL, with the invariant that static analysis needs in order to follow it. */
#define HASH_REMOVE(head, item)                                                    \
    do {                                                                           \
        assert((head) != NULL && ((item) == (head)) == ((item)->hh.prev == NULL)); \
        HASH_DEL(head, item);                                                      \
    } while (0)

/* HASH_CLEAR frees only the index: the entries stay linked to each other. */
#define HASH_FREE_ALL(head, free_entry)  \
    do {                                 \
        __typeof__(head) entry = (head); \
        HASH_CLEAR(hh, head);            \
        while (entry != NULL) {          \
            void *next = entry->hh.next; \
            free_entry(entry);           \
            entry = next;                \
        }                                \
    } while (0)
