/* One value of a key's type. `field` points to the C type that config/values.h gives for it. */
#pragma once

#include "keys.h"

#define VALUE_SCRATCH_SIZE 32
#define SIZE_UNITS 4

/* Each is 1024 of the one before, as in PostgreSQL. */
extern const char *const size_units[SIZE_UNITS];

bool value_is_string(const struct key *key);
bool value_is_list(const struct key *key);
/* Replaces the field, or reports why not and returns false. */
bool value_parse(const struct key *key, void *field, struct place place, const char *text);
/* As SHOW CONFIG has it. NULL for an empty text or list. */
const char *value_format(const struct key *key, const void *field, char scratch[VALUE_SCRATCH_SIZE]);
bool value_equal(const struct key *key, const void *a, const void *b);
void value_copy(const struct key *key, void *field, const void *source);
void value_free(const struct key *key, void *field);
/* What the key accepts, in words. The caller frees it. */
char *value_describe(const struct key *key);
