#include "report.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "config/config.h"

#define MAX_QUOTED 127
#define MAX_WORD 63

static void append(struct place place, enum log_level level, const char *cause)
{
    struct config_diagnostics *list = place.diagnostics;
    char *text = place.line > 0 ? xasprintf("%s:%zu: %s", place.file, place.line, cause)
                                : xasprintf("%s: %s", place.file, cause);
    /* A message quotes the file, which must not be able to steer a terminal. */
    for (char *c = text; *c != '\0'; c++) {
        if (iscntrl((unsigned char)*c))
            *c = '?';
    }
    list->items = xrealloc(list->items, (list->count + 1) * sizeof *list->items);
    list->items[list->count++] = (struct config_diagnostic){level, text};
}

void report(struct place place, enum log_level level, const char *format, ...)
{
    struct config_diagnostics *list = place.diagnostics;
    list->errors += level == LEVEL_ERROR;

    /* Errors have their own allowance, so that a flood of warnings cannot hide why a load failed. */
    size_t rank = level == LEVEL_ERROR ? list->errors : list->count + 1;
    if (rank == MAX_DIAGNOSTICS + 1)
        append(place, level, "too many messages; more like this one are left out");
    if (rank > MAX_DIAGNOSTICS)
        return;

    char cause[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    append(place, level, cause);
}

void config_diagnostics_free(struct config_diagnostics *diagnostics)
{
    for (size_t i = 0; i < diagnostics->count; i++)
        free(diagnostics->items[i].text);
    free(diagnostics->items);
    config_release(diagnostics->rejected);
    *diagnostics = (struct config_diagnostics){0};
}

const char *quotable(const char *text)
{
    return strlen(text) > MAX_QUOTED || strpbrk(text, "=:@") != NULL ? "..." : text;
}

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
