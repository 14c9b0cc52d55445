/* Memory that is set aside for when the system refuses more. Small allocations draw on it instead of failing,
 * which gives the pooler time to turn work away. It is address space that is never touched, so it takes no
 * RAM. Callable from any thread. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* From this size on, whatever a peer or a file makes us allocate asks memory_has_room first. */
enum {
    LARGE_ALLOCATION = 512 * 1024
};

extern atomic_bool reserve_is_in_use;

/* From an allocation that draws on the reserve until reserve_review finds enough of it back. */
static inline bool memory_is_short(void)
{
    return atomic_load_explicit(&reserve_is_in_use, memory_order_relaxed);
}

/* Whether that much could be allocated now, without the reserve. */
bool memory_has_room(size_t size);

void reserve_fill(void);
/* For a failed allocation: gives a part back to the system. Returns false if none is left. */
bool reserve_draw(void);
/* Likewise for a mapping, which may have failed for another reason: only if there is no room for it. */
bool reserve_draw_for_mapping(size_t size);
/* Takes back what it can. Returns how many bytes more have to be freed to end the shortage, or 0. */
size_t reserve_review(void);
