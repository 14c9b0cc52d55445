/* The words for the values of each type that is an enum. */
#pragma once

#include "keys.h"

struct choices {
    const char *const *names;
    size_t count; /* of those that can be written */
};

/* NULL if the type is not an enum. */
const struct choices *choices_of(const struct key *key);
