/* The pidfile. A NULL path means none. Failures are logged. */
#pragma once

#include <stdbool.h>

#include "util/log.h"

/* Removes one that a dead process left. One that names `predecessor`, unless that is 0, counts as free. */
bool pidfile_is_free(const char *path, int predecessor);
bool pidfile_create(const char *path);
/* A reader finds the old pid or the new, and never an empty file. */
bool pidfile_replace(const char *path, int pid, enum log_level level);
/* Unless it has come to name another process. */
void pidfile_remove(void);
