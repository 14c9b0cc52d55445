/* What loading a configuration has to say. No message holds a secret. */
#pragma once

#include <stddef.h>

#include "util/log.h"

struct config_diagnostic {
    enum log_level level; /* LEVEL_ERROR, LEVEL_WARNING, or LEVEL_LOG for a notice */
    char *text;           /* "file:line: cause", or "file: cause" where no one line is at fault */
};

/* All zeroes is an empty list. */
struct config_diagnostics {
    struct config_diagnostic *items;
    size_t count;
    size_t errors;
    /* What the last failed load had got. Read only its `settings`, to learn where these messages go. */
    const struct config *rejected;
};

/* Empties the list, which stays usable. */
void config_diagnostics_free(struct config_diagnostics *diagnostics);
