/* A look at a client's next request, before it has a server. */
#pragma once

#include "judge.h"

/* Fills in the exchange's `request`. The first message must be ready. */
void request_examine(struct client *client);
/* For one that has waited, while the catalog may have changed. */
void request_reexamine_if_stale(struct client *client);
/* Of its last statement; NULL if that has been forgotten. */
struct history *request_history(const struct request *request);
/* Its first statement, or the one behind that if it is a BEGIN without a hint. Empty if it has none. */
struct bytes request_text(const struct client *client);
