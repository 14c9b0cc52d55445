/* A look at a client's next request, before it has a server. */
#pragma once

#include "exchange.h"

/* Fills in the exchange's `request`. The first message must be ready. */
void request_examine(struct client *client);
