/* An active client's messages, on their way to its server. */
#pragma once

#include "input.h"
#include "relay.h"

/* Returns whether it needs more input. */
bool forward_input(struct client *client);

/* Sends the message from `offset` on: the caller has written what goes before. */
enum progress forward_from(struct client *client, const struct message *message, size_t offset,
                           enum purpose purpose, const void *subject);
/* The next message waits until the server owes nothing. */
enum progress forward_after_replies(struct client *client);
/* Makes the server fail as if the next message had met this error, which must outlast the reply. */
enum progress forward_refusal(struct client *client, const struct error *error);

bool refusal_reply(struct server *server, const struct owed *entry, const struct message *message);
void refusal_ended(struct server *server, const struct owed *entry, enum outcome outcome);
