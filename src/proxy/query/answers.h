/* What the pooler answers itself for a client that is between transactions: BEGIN, the end of a transaction
 * that no server has seen, and dropping a statement. Each returns false, having done nothing, if a server is
 * needed. */
#pragma once

#include "exchange.h"

bool answer_close(struct client *client, const struct message *message);
/* Gives every reply to the examined request but its ReadyForQuery. */
bool answer_request(struct client *client, const struct message *first);
