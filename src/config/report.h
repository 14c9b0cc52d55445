/* Writing diagnostics. */
#pragma once

#include "config/diagnostics.h"

#define MAX_DIAGNOSTICS 1000

/* Where something was written, and the list that hears of its faults. */
struct place {
    struct config_diagnostics *diagnostics;
    const char *file;
    size_t line; /* 0 for the file as a whole */
};

void report(struct place place, enum log_level level, const char *format, ...) PRINTF_LIKE(3);
#define report_error(place, ...) report(place, LEVEL_ERROR, __VA_ARGS__)
#define report_warning(place, ...) report(place, LEVEL_WARNING, __VA_ARGS__)

/* The text, or "..." if it is long or looks like a piece of a connection string, which may hold a password.
 */
const char *quotable(const char *text);
