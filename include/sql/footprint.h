/* Which tables a statement may read and write, through all that the catalog leads to. Like a verdict, it may
 * overstate, and is the same for texts with equal fingerprints unless they have SQL_TEXT_MATTERS. */
#pragma once

#include "sql/verdict.h"

enum {
    SQL_MAX_TABLES = 32
};

/* Each bit means "may". */
enum sql_trait {
    /* Its answer depends on more than tables and settings: time, chance, a sequence, a system catalog. */
    SQL_UNSTEADY = 1 << 0,
    /* Changes definitions or privileges, or runs code that cannot be read. */
    SQL_REDEFINES = 1 << 1,
    /* Changes what all the databases of a server share, such as roles. */
    SQL_REDEFINES_SERVER = 1 << 2,
};

/* By a hash of the name, without the schema, so that a table in each of many schemas counts once. A table
 * stands for all that are tied to it by inheritance or partitioning. */
struct sql_tables {
    uint32_t count;
    bool has_more; /* than fit */
    uint32_t ids[SQL_MAX_TABLES];
};

struct sql_footprint {
    unsigned traits;
    struct sql_tables read;
    struct sql_tables written;
};

/* With a NULL catalog there are no tables. The text's own time literals are left to sql_scan. */
void sql_trace(struct bytes text, struct sql_dialect dialect, const struct sql_catalog *catalog,
               struct sql_footprint *footprint);
/* Whether the value of a literal or parameter could be read as 'now', 'today' or the like. */
bool sql_may_mean_now(struct bytes value);
/* The traits that a command tag shows, for a statement whose text was not read. */
unsigned sql_tag_traits(const char *tag);
