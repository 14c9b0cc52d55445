/* A client's side of LISTEN. The statement runs on a pooled server, so that it follows commit and rollback;
 * the channels are then read back and handed to a hub. */
#pragma once

#include "exchange.h"
#include "session/script.h"

/* Has the server listen to the client's channels, if its next transaction may need to see them. */
void subscriptions_lend(struct client *client, struct script *script);
/* Whether a notification from the client's own server is to be shown now. */
bool subscriptions_want_from_server(const struct server *server, const struct message *notification);
/* After a transaction and its read-back. If this sets `awaits_subscriptions`, link_resume follows. */
void subscriptions_settle(struct client *client);
/* Writes the notifications that waited for a transaction to end. */
void subscriptions_deliver(struct client *client);
void subscriptions_drop(struct client *client);

/* From the hub. */
void subscriptions_notify(struct client *client, struct bytes notification);
void subscriptions_confirmed(struct client *client);
