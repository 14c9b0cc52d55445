/* Remembers, for each thread, which rules' patterns are not in the texts that it has lately seen. Texts that
 * differ only in the values of their digits count as one. */
#pragma once

#include "config/rules.h"

struct absences {
    struct hash128 text;
    uint64_t rules_serial;
    uint8_t of_rule[CONFIG_MAX_RULES / 8];
};

/* Good until the thread's next call. */
struct absences *absences_in(const struct config *config, struct bytes text);

static inline bool absences_have(const struct absences *absences, size_t rule)
{
    return absences->of_rule[rule / 8] >> rule % 8 & 1;
}

/* Only for a pattern that cannot tell one digit from another. */
static inline void absences_add(struct absences *absences, size_t rule)
{
    absences->of_rule[rule / 8] |= (uint8_t)(1 << rule % 8);
}
