/* Cancel requests. A server stays with its client while one is on its way, so it can hit nobody else. The
 * requester waits for its socket to close, and only then sends its next query. */
#pragma once

#include "connection.h"
#include "courier.h"

/* `requester`'s packet ended with `key`. */
void cancel_requested(struct client *requester, struct bytes key);
/* Asks the server to cancel what it is running, with no requester. */
void cancel_query(struct server *server);

/* From any thread: closes the requester. `reason` is a constant. */
void cancel_answer(struct client_ref requester, const char *reason);
const char *cancel_outcome(enum delivery_result result);

/* peers.c: passes the request on to the process that made its key. */
void peers_forward(struct client_ref requester, struct bytes key);
