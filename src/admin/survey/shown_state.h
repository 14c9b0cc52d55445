/* How the pooler's own states appear to an operator. */
#pragma once

#include "proxy/client.h"
#include "proxy/server.h"

/* PgBouncer's states of a server connection. */
enum shown_state {
    SHOWN_ACTIVE,
    SHOWN_IDLE,
    SHOWN_USED,
    SHOWN_TESTED,
    SHOWN_NEW,
    SHOWN_CANCELED,
    SHOWN_STATES,
};

/* What a seat's state comes to, and what it does once the connection's own details count. */
enum shown_state seat_shown_state(enum seat_state state);
enum shown_state server_shown_state(const struct server *server);

/* Its transaction is over and answered, so the pooler's reading back is of no concern to an operator. */
bool client_is_only_read_back(const struct client *client);
