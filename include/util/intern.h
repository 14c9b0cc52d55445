/* Immutable, counted byte strings. Equal interned strings are one object, so comparing two is comparing
 * pointers. All calls are safe from any thread. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "util/bytes.h"

struct interned {
    struct interned *next; /* under the table's lock */
    uint64_t hash;
    _Atomic uint32_t references;
    uint32_t size : 31;
    uint32_t listed : 1;
    _Alignas(uint64_t) char data[];
};

const struct interned *intern(struct bytes bytes);
/* A string of `size` bytes for the caller to fill, equal to no other. Cheaper, as it takes no lock. */
struct interned *interned_alone(size_t size);
/* NULL is allowed in both. */
const struct interned *interned_ref(const struct interned *string);
void interned_unref(const struct interned *shared);
