/* What results depend on, hashed into a fixed number of slots, so that a collision only invalidates too much.
 * A write holds its slots from before it can commit until it is known to be over, and then stamps them with
 * the time. A result is good while none of its slots is held, or stamped since the result was known to be
 * current. So a write costs as much as it has tables, however many results there are. Safe from any thread.
 */
#pragma once

#include <stdint.h>

#include "util/bytes.h"

/* As the time of a change: it is going on. */
#define SLOT_HELD UINT64_MAX

enum {
    SLOT_EVERYTHING = 0,
    MAX_SET_SLOTS = 62,
};

/* A realm is the hash of a database's name on its server. Each has these slots. */
enum realm_slot {
    REALM_WHOLE,       /* every result depends on it */
    REALM_ANY_TABLE,   /* every write has it */
    REALM_DEFINITIONS, /* a catalog from before its stamp proves nothing */
    REALM_DOUBT,       /* no result is given until a catalog from after its stamp agrees */
    REALM_SLOTS,
};

uint16_t slot_of_realm(uint32_t realm, enum realm_slot which);
uint16_t slot_of_table(uint32_t realm, uint32_t id);
uint16_t slot_of_tag(struct bytes tag);

/* A stamp never goes back. */
void slot_stamp(uint16_t slot, uint64_t at);
/* 0 if never. */
uint64_t slot_stamped_at(uint16_t slot);
/* The latest stamp among them, or SLOT_HELD. */
uint64_t slots_changed_at(const uint16_t *slots, size_t count);

/* It belongs to one thread. With `count` and `held` at zero it is empty. */
struct slot_set {
    uint16_t count;
    uint16_t held; /* the first so many */
    uint16_t slots[MAX_SET_SLOTS];
};

/* There must be room. */
void slot_set_add(struct slot_set *set, uint16_t slot);
/* Holds those that it does not hold yet. */
void slot_set_hold(struct slot_set *set);
/* Stamps them all, and empties the set. `now` must be read after the write has ended. */
void slot_set_release(struct slot_set *set, uint64_t now);
