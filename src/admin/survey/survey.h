/* Reading what is the workers' own without halting them: each reads for the control thread, in slices between
 * its other work. */
#pragma once

#include "listing.h"
#include "proxy/client.h"
#include "proxy/server.h"

/* These call `look` for one item at a time, on the thread that owns it. A connection that comes, goes or
 * changes its worker in the meantime may be missed, and in the last case seen twice. */

void survey_clients(void (*look)(void *context, const struct client *client), void *context);
void survey_servers(void (*look)(void *context, const struct server *server), void *context);
void survey_accounts(void (*look)(void *context, const struct account *account), void *context);
/* Each lane of the listed pools. */
void survey_lanes(struct listing pools, void (*look)(void *context, size_t row, const struct lane *lane),
                  void *context);
