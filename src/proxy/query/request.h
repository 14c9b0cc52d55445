/* A look at a client's next request, before it has a server. */
#pragma once

#include "judge.h"

/* Fills in the exchange's `request`. The first message must be ready. */
void request_examine(struct client *client);
/* For one that has waited, while the catalog may have changed. */
void request_reexamine_if_stale(struct client *client);
/* The shape of the statement in the next message, which is scanned only once. */
struct sql_shape request_shape(struct client *client, struct bytes text);
/* Whether all that it does is to run the unnamed statement of an earlier request. */
bool request_binds_unnamed(const struct request *request);
/* The statement that a single one, or such a one, binds without parsing it; or NULL. */
const struct statement *request_bound_statement(const struct client *client);
/* For a single one that was answered without being forwarded: a Query ends the client's unnamed statement,
 * and a Parse replaces it. */
void request_update_unnamed(struct client *client, bool parsed);
/* Of its last statement; NULL if that has been forgotten. */
struct history *request_history(const struct request *request);
/* Its first statement, or the one behind that if it is a BEGIN without a hint. Empty if it has none. */
struct bytes request_text(const struct client *client);
