/* An active client's messages, on their way to its server. */
#pragma once

#include "exchange.h"
#include "relay.h"

enum progress {
    MOVED_ON,
    NEEDS_INPUT,
    BLOCKED,
};

/* Returns whether it needs more input. */
bool forward_input(struct client *client);

/* Fails the client and returns false unless the header is one that PostgreSQL would accept. */
bool client_message_valid(struct client *client, const struct message *message);
/* Whether as much of the message has come as the pooler needs before it can send any. */
bool client_message_ready(const struct client *client, const struct message *message);
/* Drops the message, and the rest of it when that comes. */
void client_discard(struct client *client, const struct message *message);
/* Drops the rest of a discarded message. Returns false while more of it is due. */
bool client_finish_discarding(struct client *client);

/* Sends the message from `offset` on: the caller has written what goes before. */
enum progress forward_from(struct client *client, const struct message *message, size_t offset,
                           enum purpose purpose, const void *subject);
/* The next message waits until the server owes nothing. */
enum progress forward_after_replies(struct client *client);
/* Makes the server fail as if the next message had met this error, which must outlast the reply. */
enum progress forward_refusal(struct client *client, const struct error *error);
/* The shape of the statement in the next message. */
struct sql_shape forward_shape(struct client *client, struct bytes text);

bool refusal_reply(struct server *server, const struct owed *entry, const struct message *message);
void refusal_ended(struct server *server, const struct owed *entry, enum outcome outcome);
