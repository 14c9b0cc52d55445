/* What a server goes through between clients. Each of these ends with it idle or closed. */
#pragma once

#include "connection.h"

/* Idle at once, unless it is needed to refresh the catalog. */
void upkeep_return(struct server *server);
/* Runs server_reset_query where that applies. */
void upkeep_after_client(struct server *server);
/* Its client has gone, perhaps in a transaction and perhaps leaving locks. */
void upkeep_roll_back(struct server *server);
/* For an idle one, if the catalog is due. */
void upkeep_refresh(struct server *server);
void upkeep_scrub(struct server *server);
void upkeep_check(struct server *server);

/* A scrub would lose what connect_query made. */
static inline bool backend_cannot_be_scrubbed(const struct backend *backend)
{
    return backend->baseline_pins != 0 ||
           (backend->has_stray_statements && backend->baseline_statements != NULL);
}
