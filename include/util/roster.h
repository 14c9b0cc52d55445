/* A numbered collection of pointers. An item keeps its number until it is removed, so a walk can stop and
 * go on later. All zeroes is an empty roster. */
#pragma once

#include <stdint.h>

#include "util/buffer.h"

struct roster {
    void **items; /* NULL where a number is free */
    uint32_t end; /* no number from here on is in use */
    uint32_t capacity;
    uint32_t count;
    struct buffer free_numbers;
};

uint32_t roster_add(struct roster *roster, void *item);
void roster_remove(struct roster *roster, uint32_t number);

static inline void *roster_get(const struct roster *roster, uint32_t number)
{
    return number < roster->end ? roster->items[number] : NULL;
}

/* The first item at or after `*cursor`, which moves past it; NULL at the end. */
void *roster_next(const struct roster *roster, uint32_t *cursor);
