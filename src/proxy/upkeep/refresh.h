/* Keeping a database's catalog of risky names fresh, over whichever connection has just become free. */
#pragma once

#include "connection.h"

/* If it returns true, the server is busy until `then` runs or the connection closes. */
bool refresh_if_due(struct server *server, void (*then)(struct server *server));
