/* Characters that word processors and web pages put in, and that look like others or like nothing. */
#pragma once

#include "report.h"

/* Warns of those in a line that is no comment, once for each kind. `seen` starts as 0 for each file. */
void warn_of_lookalikes(struct place place, const char *line, unsigned *seen);
