/* Arrays that only grow, and keep no capacity: that is their count rounded up to a power of two. */
#pragma once

#include <stdbool.h>

#include "util/alloc.h"

/* Makes room for one more. The array must have grown only through this, from NULL. */
static inline void *array_grown(void *array, size_t count, size_t item_size)
{
    bool is_full = (count & (count - 1)) == 0;
    return is_full ? xrealloc(array, (count > 0 ? 2 * count : 1) * item_size) : array;
}
