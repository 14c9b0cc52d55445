#include "report.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_QUOTED 127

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

const char *quotable(const char *text)
{
    return strlen(text) > MAX_QUOTED || strpbrk(text, "=:@") != NULL ? "..." : text;
}
