/* A client's input, message by message. */
#pragma once

#include "exchange.h"

enum progress {
    MOVED_ON,
    NEEDS_INPUT,
    BLOCKED,
};

/* MOVED_ON if the header of a message has come, other than Terminate. An invalid one fails the client. */
enum progress input_peek(struct client *client, struct message *message);
/* Whether as much of the message has come as the pooler needs before it can send any. */
bool client_message_ready(const struct client *client, const struct message *message);
/* Drops the message, and the rest of it when that comes. */
void client_discard(struct client *client, const struct message *message);
/* Drops the rest of a discarded message. Returns false while more of it is due. */
bool client_finish_discarding(struct client *client);

/* That much has been sent or dropped. */
void input_advance(struct client *client, size_t size);

/* For a client with a server: what it sends may have to be sent again. */
static inline bool input_is_retained(const struct client *client)
{
    return client->server->prelude_left > 0 || client->exchange->retry.is_tentative;
}
