/* A server connection with riders aboard. A rider's request stays in its input, and its reply is passed on
 * only when it is whole. As riders are reads, one can therefore be taken back at any time: it goes to the
 * front of the queue again, and the reply to the copy that was sent is dropped. */
#pragma once

#include "query/exchange.h"
#include "query/relay.h"

/* The server becomes a ride for clients with this one's settings. */
void ride_open(struct server *server, const struct client *first);
/* Has no effect if the pool cannot spare a connection for it. */
void ride_make_express(struct server *server);
/* Whether it is an express ride, and is to go on being one. */
bool ride_stays_open(struct server *server);
void ride_board(struct server *server, struct client *client, const struct copy *copy);

/* For relay_input. Returns how much of the input it used; 0 if it needs more. */
size_t ride_take_reply(struct server *server, struct bytes input);
void ride_after_input(struct server *server);

/* A rider that is closing, or whose request the pooler fails. */
void ride_leave(struct client *client);
/* Call before a server with a ride closes. Returns the rider that has to share its fate, or NULL. */
struct client *ride_break_up(struct server *server);
void ride_each_rider(struct server *server, void (*visit)(struct client *client));

static inline bool server_has_ride(const struct server *server)
{
    return server->ride.open;
}
