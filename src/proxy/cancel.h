/* Cancel requests. A server stays with its client while one is on its way, so it can hit nobody else. */
#pragma once

#include "connection.h"

/* The process id in a client's key, from which the client can be found. */
uint32_t cancel_pid(const struct client *client);
/* Closes `requester`, whose packet ended with `key`. */
void cancel_requested(struct client *requester, struct bytes key);
/* Asks the server to cancel what it is running. `requester` is a socket to close afterwards, or -1. */
void cancel_query(struct server *server, int requester);
