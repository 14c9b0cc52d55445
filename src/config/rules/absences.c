#include "absences.h"

enum {
    SLOTS = 512,
    LONGEST_TEXT = 16 * 1024,
};

struct absences *absences_in(const struct config *config, struct bytes text)
{
    static _Thread_local struct absences slots[SLOTS], unremembered;
    if (text.size > LONGEST_TEXT) {
        unremembered = (struct absences){0};
        return &unremembered;
    }
    char levelled[LONGEST_TEXT];
    for (size_t i = 0; i < text.size; i++)
        levelled[i] = (char)(text.data[i] >= '0' && text.data[i] <= '9' ? '0' : text.data[i]);
    struct hash128 hash = hash_bytes_128(levelled, text.size);
    struct absences *slot = &slots[hash.low % SLOTS];
    if (slot->text.low != hash.low || slot->text.high != hash.high ||
        slot->rules_serial != config->rules_serial)
        *slot = (struct absences){hash, config->rules_serial};
    return slot;
}
