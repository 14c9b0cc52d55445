/* A client's side of LISTEN. The statement runs on a pooled server, so that it follows commit and rollback;
 * the channels are then read back and handed to a hub. */
#pragma once

#include "query/exchange.h"
#include "session/script.h"

/* Has the server listen to the client's channels, if its next transaction may need to see them. */
void subscriptions_lend(struct client *client, struct script *script);
/* Whether a notification from the client's own server is to be shown now. */
bool subscriptions_want_from_server(const struct server *server, const struct message *notification);
/* After a transaction and its read-back. If this sets `await_hub`, link_resume follows. */
void subscriptions_settle(struct client *client);
/* Writes the notifications that waited for a transaction to end. */
void subscriptions_deliver(struct client *client);
void subscriptions_drop(struct client *client);

/* From the hub. */
void subscriptions_notify(struct client *client, struct bytes notification);
void subscriptions_confirmed(struct client *client);

/* Moving to another process, for a while with a hub on each side. The new hub sends a notification, the
 * fence, which both hear at the same place in the order. The client gets what came before it from the old
 * hub, and the rest from the new one. These do nothing for a client that does not listen. */

enum fence_progress {
    FENCE_AWAITED, /* and the hub does not yet listen for it */
    FENCE_HEARD_FOR,
    FENCE_PASSED,
};

const char *subscriptions_encoding(const struct client *client);
const struct settings *subscriptions_channels(const struct client *client);
void subscriptions_adopt(struct client *client, const char *encoding, const struct settings *channels);
void subscriptions_begin_departure(struct client *client);
void subscriptions_begin_arrival(struct client *client, uint64_t fence);
uint64_t subscriptions_fence(const struct client *client);
enum fence_progress subscriptions_progress(const struct client *client);
struct bytes subscriptions_before_fence(const struct client *client);
/* It has arrived, or stays after all. */
void subscriptions_end_move(struct client *client);
