/* Sending a read again when its host fails or refuses it. Such a request is *tentative*: its input is
 * retained, and its replies are held until they are whole, or too large to wait for. */
#pragma once

#include "query/relay.h"

/* What names nothing, like COMMIT or SET, reads nothing. */
#define TAKES_SNAPSHOT (SQL_NEEDS_CATALOG | SQL_HAS_COMMANDS | SQL_OPAQUE)

/* Before the examined request is sent. */
void retry_prepare(struct server *server);
/* Whether the replies to a tentative request may be acted on. If not, more are due, or it has gone elsewhere.
 */
bool retry_lets_pass(struct server *server, struct bytes input);
/* Whether the primary might not give this error. */
bool retry_is_replicas_refusal(const struct server *server, struct client *client, const struct error *error);
/* Whether the server's client would lose nothing by starting again on another. */
bool retry_is_possible(const struct server *server);
/* For a client that has lost its server before any reply. Returns false if it is to be given the error at
 * once. */
bool retry_after_loss(struct client *client, const struct error *error);
/* Queues or fails such a client once its host has been asked again, and returns false until then. */
bool retry_judge(struct client *client, bool is_overdue);
/* For a client whose server is gone or going, and knows nothing of it any longer. */
void retry_start_over(struct client *client);

/* retry_transaction.c */

/* For a transaction on a replica, before each further request. Returns false if it waits for the replica, or
 * has left for the primary.
 */
bool retry_examine_next(struct client *client);
/* Whether a statement has come after the rest of its request, and so may have to see later writes. */
bool retry_is_latecomer(struct client *client, const struct message *message);
/* With no reply due. Returns false if the next statement waits for the replica, or has left for the primary.
 */
bool retry_await_replica(struct client *client);
/* The error for a message that a replica would accept, but where it would not have its effect; or NULL. */
const struct error *retry_screen(struct client *client, const struct message *message);
