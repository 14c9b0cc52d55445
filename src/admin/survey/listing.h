/* What the registry holds, for the control thread. Only that thread frees a database, user or pool, so
 * pointers to those stay good throughout a command. */
#pragma once

#include "pool/registry.h"

/* Databases, users or pools, in order of name. The caller frees the rows. */
struct listing {
    struct listed {
        const char *name;
        const char *second_name; /* a pool's user */
        void *item;              /* NULL for the console's, and for a user who is not in use */
    } * rows;
    size_t count;
};

struct listing list_databases(void);
struct listing list_pools(void);
struct listing list_users(void);
/* The number of the row, or `count` if there is none. Only pools have a second name other than "". */
size_t listing_find(struct listing listing, const char *name, const char *second_name);
