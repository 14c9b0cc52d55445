/* The one server connection that listens for all of a pool's clients that share a client_encoding. Hubs
 * live on worker 0, and talk to clients by messages that arrive in order. */
#pragma once

#include "connection.h"
#include "wire/reader.h"

/* From any worker: the client is to have exactly these channels, named in hexadecimal. With `confirm`, the
 * change is made and confirmed once every notification committed so far has been passed on. `then` is SQL for
 * the hub to run, or NULL. */
void hub_subscribe(struct pool *pool, const char *encoding, struct client_ref listener,
                   const struct settings *channels, bool confirm, const char *then);

/* For a hub's server. */
void hub_move(struct hub *hub, struct server *replacement);
void hub_connected(struct hub *hub);
void hub_notified(struct hub *hub, const struct message *notification);
void hub_lost(struct hub *hub, const struct error *error);
void hubs_sweep(uint64_t now);
