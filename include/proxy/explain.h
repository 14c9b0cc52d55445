/* What the pooler makes of a statement, for the console. Call while the workers are halted. */
#pragma once

#include "pool/registry.h"
#include "pool/sharing.h"

struct explanation {
    uint32_t effects;
    enum sharing_event event; /* SHARED_BEHIND if it may be shared, and otherwise why not */
};

/* As a client in UTF-8 would send it, in a request of its own. */
struct explanation explain_statement(struct database *database, const char *sql);
