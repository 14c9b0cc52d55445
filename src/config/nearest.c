#include "nearest.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define MAX_WORD 63

/* Levenshtein's, ignoring letter case. `word` has at most MAX_WORD bytes. */
static size_t edit_distance(const char *word, const char *name)
{
    size_t length = strlen(word);
    size_t row[MAX_WORD + 1];
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; *name != '\0'; name++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t replaced = diagonal + (tolower((unsigned char)word[i - 1]) != *name);
            diagonal = row[i];
            row[i] = MIN(replaced, MIN(row[i], row[i - 1]) + 1);
        }
    }
    return row[length];
}

void nearest_consider(struct nearest *nearest, const char *name)
{
    size_t length = strlen(nearest->word);
    if (length < 2 || length > MAX_WORD)
        return;
    size_t distance = edit_distance(nearest->word, name);
    bool is_typo = distance <= MAX(2, length / 3);
    bool is_part = length >= 4 && strcasestr(name, nearest->word) != NULL;
    if (!(is_typo || is_part) || (nearest->name != NULL && distance >= nearest->distance))
        return;
    nearest->name = name;
    nearest->distance = distance;
    snprintf(nearest->hint, sizeof nearest->hint, "; did you mean \"%s\"?", name);
}
