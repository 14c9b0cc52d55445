/* Repeatable choices for the property tests. A stream starts as its seed. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>

#include "util/alloc.h"

#define PICK(stream, array) (array)[pick(stream, COUNT_OF(array))]

/* From 0 to `count` - 1. */
static inline size_t pick(unsigned *stream, size_t count)
{
    return (size_t)rand_r(stream) % count;
}

static inline bool one_in(unsigned *stream, size_t count)
{
    return pick(stream, count) == 0;
}

static inline void pick_bytes(unsigned *stream, void *out, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)out)[i] = (unsigned char)pick(stream, 256);
}

/* `length` bytes other than zero, and a terminator. */
static inline void pick_text(unsigned *stream, char *out, size_t length)
{
    for (size_t i = 0; i < length; i++)
        out[i] = (char)(1 + pick(stream, 255));
    out[length] = '\0';
}
