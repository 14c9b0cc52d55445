/* A line of the log as a JSON object. */
#pragma once

#include <time.h>

#include "util/log.h"

enum {
    MAX_JSON_NAME = 128,
    /* A byte takes at most six, as \u0001 does. */
    MAX_JSON_LINE = 6 * (MAX_LOG_MESSAGE + 3 * MAX_JSON_NAME) + 512,
};

/* Returns the end of what it wrote, which is nothing without memory. `subject` may be NULL. */
char *put_json(char out[MAX_JSON_LINE], struct timespec now, int pid, const char *level,
               const struct log_subject *subject, const char *message);
