#include "saslprep.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <stringprep.h>

#include "util/alloc.h"

enum {
    /* Normalising takes quadratic time at worst, and a client chooses the input. Longer passwords are
     * tokens, which are ASCII and so stay as they are anyway. */
    MAX_NORMALISED_SIZE = 4096,
    /* NFKC makes at most this many characters of one. */
    MAX_EXPANSION = 18,
};

/* libidn has Unicode 3.2 and PostgreSQL a current one, which corrected these decompositions. The one
 * difference left is in the malformed sequences of Unicode's Public Review Issue 29, which no language uses.
 */
static const Stringprep_table_element corrections[] = {
    {0x2F868, 0x2F868, {0x36FC}}, {0x2F874, 0x2F874, {0x5F53}}, {0x2F91F, 0x2F91F, {0x243AB}},
    {0x2F95F, 0x2F95F, {0x7AEE}}, {0x2F9BF, 0x2F9BF, {0x45D7}}, {0},
};

static const Stringprep_profile normalisation[] = {
    {.operation = STRINGPREP_MAP_TABLE, .table = corrections, .table_size = COUNT_OF(corrections) - 1},
    {.operation = STRINGPREP_NFKC},
    {0},
};

/* PostgreSQL looks for prohibited characters before it normalises, where the RFC does so after. It also
 * rejects a password of which the mapping leaves nothing. */
static bool prepare(uint32_t *text, size_t *length, size_t capacity)
{
    Stringprep_profile checks[32] = {0};
    size_t count = 0;
    for (const Stringprep_profile *step = stringprep_saslprep; step->operation; step++) {
        if (step->operation != STRINGPREP_NFKC && count < COUNT_OF(checks) - 1)
            checks[count++] = *step;
    }
    return stringprep_4i(text, length, capacity, STRINGPREP_NO_UNASSIGNED, checks) == STRINGPREP_OK &&
           *length > 0 && stringprep_4i(text, length, capacity, 0, normalisation) == STRINGPREP_OK;
}

char *saslprep(const char *password)
{
    size_t length = 0;
    uint32_t *decoded =
        strlen(password) <= MAX_NORMALISED_SIZE ? stringprep_utf8_to_ucs4(password, -1, &length) : NULL;
    if (decoded == NULL)
        return xstrdup(password);

    size_t capacity = length * MAX_EXPANSION + 1;
    uint32_t *text = xcalloc(capacity, sizeof *text);
    memcpy(text, decoded, length * sizeof *text);
    explicit_bzero(decoded, length * sizeof *decoded);
    free(decoded);

    char *prepared =
        prepare(text, &length, capacity) ? stringprep_ucs4_to_utf8(text, (ssize_t)length, NULL, NULL) : NULL;
    explicit_bzero(text, capacity * sizeof *text);
    free(text);
    return prepared ? prepared : xstrdup(password);
}
