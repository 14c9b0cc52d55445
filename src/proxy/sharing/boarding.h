/* Who shares a server connection. When clients would otherwise wait, short reads are sent one behind the
 * other on a connection that is read-only for the time, which saves both sides most of their system calls. */
#pragma once

#include "query/exchange.h"

/* Gives the client its server: as the first rider if others may want to follow, and otherwise alone. */
void boarding_assign(struct server *server, struct client *client, bool crowded);
/* If the lane needs an express ride and has a connection free, puts a read at the front of its queue. */
void boarding_prepare_express(struct lane *lane);
/* Other rides take no riders after their first turn, so that each soon ends and frees its connection. */
void boarding_fill_express(struct lane *lane);
/* For a request that has run alone: adds to its statement's standing. */
void boarding_learn(const struct client *client);
