/* Whatever an input names, the code under test reaches only files in memory, and no network. */
#pragma once

#include "fuzz.h"

/* Replaces any file of that name. `contents` is copied. */
void files_put(const char *name, struct bytes contents);
/* An input's files: the first has `first_name`, and each line "==> NAME" starts another. */
void files_put_all(const char *first_name, struct bytes input,
                   void (*put)(const char *name, struct bytes contents));
void files_remove_all(void);
