/* The pooler that scripts are played against. */
#pragma once

#include "fuzz.h"

/* With `has_console`, the users admin and stats may use it. */
void stage_open(bool has_console);
/* Everybody has hung up. Checks that nothing is left. */
void stage_close(void);
/* Checks what the pooler says. */
void stage_hear(struct bytes said);
