/* The pidfile. A NULL path means none. Failures are logged. */
#pragma once

#include <stdbool.h>

/* Removes one that a dead process left. */
bool pidfile_is_free(const char *path);
bool pidfile_create(const char *path);
void pidfile_remove(void);
