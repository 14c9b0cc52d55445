/* Which statements clients run, and for how long. A text is redacted only when it is new to its worker. */
#pragma once

#include "exchange.h"

/* For each message of a client's, as it goes to the client's server. */
void usage_note_message(struct client *client, const struct message *message);
/* The client's oldest request has got its ReadyForQuery. */
void usage_note_ready(struct server *server);
/* Before the server loses its client. What is unanswered counts only if the client is closed, as it is
 * otherwise sent again. */
void usage_detach(struct server *server);
/* For a request of one statement that has been answered on a ride, or by the pooler itself. */
void usage_count_request(struct client *client);
