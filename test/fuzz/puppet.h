/* Stand-ins for PostgreSQL that take any input, and follow the protocol unless a script has them lie. */
#pragma once

#include "../simulation/backend.h"
#include "fuzz.h"

/* The next backend that gets a message, or runs a statement as "run TEXT", with `trigger` in it sends these
 * lines of a script, before its own reply or in its place. Both are used in place. */
void puppets_add_lie(struct bytes trigger, struct bytes lines, bool replaces);
/* The backend that was last active sends them at once. */
void puppets_say(struct bytes lines);
/* One that has logged in to another process. Returns the pooler's end. */
struct socket *puppet_adopt(void);
/* Closes them all, and forgets the lies. */
void puppets_end(void);
