/* Replication connections. Each has a server to itself for life, so nothing but their framing is followed. */
#pragma once

#include "connection.h"

/* For a server that a replication client has got: it is replaced, unless it was opened for that client. */
void tunnel_start(struct server *server);
/* Returns whether it needs more input. */
bool tunnel_from_client(struct client *client);
void tunnel_from_server(struct server *server);
