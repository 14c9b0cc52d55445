/* lastval() and currval() read state that cannot move to another backend, yet nearly every insert leaves
 * some, and capturing a value fails with an error when it is undefined. So a client keeps its server for a
 * moment after an insert, for as long as experience shows that such a question may follow. After that the
 * pool gives the server to others last, and to this client first. If it asks too late even so, it gets
 * PostgreSQL's "not yet defined". */
#pragma once

#include "query/judge.h"

/* For each statement as it is sent. */
void sequences_note(struct client *client, struct history *history, uint32_t effects);
/* At the end of a transaction: records whose values the server has, and sets its `hold_until`. */
void sequences_conclude(struct server *server);
/* Whether the backend has values that are not this client's latest. */
bool sequences_are_foreign(const struct server *server, const struct client *client);
/* Whether a client that is holding its server should queue again before its next request. */
bool sequences_hold_is_unfair(const struct client *client);
