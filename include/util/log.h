/* The log, in PgBouncer's line format. Callable from any thread. */
#pragma once

#include <stdbool.h>

#include "util/alloc.h"

enum log_level {
    LEVEL_FATAL,
    LEVEL_ERROR,
    LEVEL_WARNING,
    LEVEL_LOG,
    LEVEL_DEBUG,
    LEVEL_NOISE,
};

/* Opens a file for log_configure. Returns -1 and sets errno on failure. */
int log_open_file(const char *path);
/* Takes over `file` (-1 for none) and closes the previous one. `verbose` 1 adds DEBUG and 2 adds NOISE. */
void log_configure(int file, bool to_stderr, int verbose);
bool log_enabled(enum log_level level);
/* Control characters in the message are escaped, so that a client's text cannot forge a line. */
void log_write(enum log_level level, const char *format, ...) PRINTF_LIKE(2);

/* From now on the calling thread collects its lines until log_flush, which saves a write per line. */
void log_start_batching(void);
void log_flush(void);
