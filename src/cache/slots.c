#include "cache/slots.h"

#include <stdatomic.h>

#include "util/hash.h"

enum {
    REALMS = 4096,
    FIRST_HASHED = 1 + REALMS * REALM_SLOTS,
    HASHED_SLOTS = 32768,
};

/* Their pages stay untouched until they are needed. */
static struct slot {
    _Atomic uint64_t stamp;
    atomic_uint holds;
} table[FIRST_HASHED + HASHED_SLOTS];

uint16_t slot_of_realm(uint32_t realm, enum realm_slot which)
{
    return (uint16_t)(1 + which * REALMS + realm % REALMS);
}

uint16_t slot_of_table(uint32_t realm, uint32_t id)
{
    return (uint16_t)(FIRST_HASHED + (realm + id) % HASHED_SLOTS);
}

uint16_t slot_of_tag(struct bytes tag)
{
    return (uint16_t)(FIRST_HASHED + hash_bytes(tag.data, tag.size) % HASHED_SLOTS);
}

void slot_stamp(uint16_t slot, uint64_t at)
{
    uint64_t known = table[slot].stamp;
    while (known < at && !atomic_compare_exchange_weak(&table[slot].stamp, &known, at))
        ;
}

uint64_t slot_stamped_at(uint16_t slot)
{
    return table[slot].stamp;
}

/* A write stamps before it lets go, so reading in the opposite order misses none. */
uint64_t slots_changed_at(const uint16_t *slots, size_t count)
{
    uint64_t latest = 0;
    for (size_t i = 0; i < count; i++) {
        if (table[slots[i]].holds > 0)
            return SLOT_HELD;
        uint64_t stamp = table[slots[i]].stamp;
        latest = stamp > latest ? stamp : latest;
    }
    return latest;
}

void slot_set_add(struct slot_set *set, uint16_t slot)
{
    for (unsigned i = 0; i < set->count; i++) {
        if (set->slots[i] == slot)
            return;
    }
    assert(set->count < MAX_SET_SLOTS);
    set->slots[set->count++] = slot;
}

void slot_set_hold(struct slot_set *set)
{
    for (; set->held < set->count; set->held++)
        table[set->slots[set->held]].holds++;
}

void slot_set_release(struct slot_set *set, uint64_t now)
{
    for (unsigned i = 0; i < set->count; i++)
        slot_stamp(set->slots[i], now);
    for (unsigned i = 0; i < set->held; i++)
        table[set->slots[i]].holds--;
    set->count = set->held = 0;
}
