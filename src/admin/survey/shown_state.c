#include "shown_state.h"

enum shown_state seat_shown_state(enum seat_state state)
{
    switch (state) {
    case SEAT_ACTIVE:
    case SEAT_PINNED:
    case SEAT_OUTSIDE:
        return SHOWN_ACTIVE;
    case SEAT_TESTED:
        return SHOWN_TESTED;
    case SEAT_LOGIN:
        return SHOWN_NEW;
    case SEAT_CANCELED:
        return SHOWN_CANCELED;
    default:
        return SHOWN_IDLE;
    }
}

bool client_is_only_read_back(const struct client *client)
{
    return client->state == CLIENT_FINISHING && client->login == NULL &&
           client_query_started_at(client) == 0 && client->server != NULL && client->server->pins == 0;
}

/* Resets, checks and scrubs have no context. */
static bool is_reading_catalog(const struct server *server)
{
    return server->errand != NULL && server->errand_context != NULL;
}

enum shown_state server_shown_state(const struct server *server)
{
    if (server->seat.state == SEAT_IDLE && seat_needs_check(&server->seat, worker_now()))
        return SHOWN_USED;
    if (server->seat.state == SEAT_TESTED &&
        (server->client ? client_is_only_read_back(server->client) : is_reading_catalog(server)))
        return SHOWN_IDLE;
    return seat_shown_state(server->seat.state);
}
