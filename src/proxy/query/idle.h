/* A client between transactions, until a request of its needs a server. */
#pragma once

#include "exchange.h"

/* Returns whether it needs more input. */
bool idle_input(struct client *client);
/* For a waiting client. If it waits only with a deferred BEGIN, its next request joins that. */
void idle_join_begin(struct client *client);
/* If it has a deferred BEGIN, that takes a free server now. */
void idle_send_begin(struct client *client);
/* Fails the request of a client that is idle or waiting, as its server would have. */
void idle_fail_request(struct client *client, const struct error *error);
/* The pooler has given every reply to the examined request but its ReadyForQuery. */
void idle_discard_request(struct client *client);
