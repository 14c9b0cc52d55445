/* Which host is the primary, and which may not be used. No I/O. */
#pragma once

#include "cluster/cluster.h"

/* What the hosts have shown of the cluster so far. It outlasts their answers, so that a deposed primary is
 * known for one while its successor is out of reach. */
struct lineage {
    uint64_t system;   /* the system identifier; 0 until it can be told */
    uint32_t timeline; /* the highest seen */
};

enum finding {
    FOUND_NOTHING_YET,
    FOUND_DOWN,
    FOUND_NO_ENTRY, /* it is up, and has not let the monitor in since it came up */
    FOUND_PRIMARY,
    FOUND_STANDBY,
};

enum objection {
    OBJECTION_NONE,
    OBJECTION_UNCLEAR_SYSTEM,
    OBJECTION_OTHER_SYSTEM,
    OBJECTION_DEPOSED,
    OBJECTION_DISPUTED,
};

struct candidate {
    enum finding finding;
    uint32_t timeline; /* these two for a primary or a standby, whose timeline may be too low */
    uint64_t system;

    enum host_role role; /* the result */
    enum objection objection;
};

enum {
    NO_PRIMARY = -1
};

/* Gives each candidate its role, brings the lineage up to date, and returns the primary's index. */
int elect(struct lineage *lineage, struct candidate *candidates, size_t count);
