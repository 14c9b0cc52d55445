/* One message from a hub to many listeners, as one task for each of their workers. */
#pragma once

#include "connection.h"

/* All zeroes is one to nobody. */
struct mailing {
    struct delivery *deliveries[MAX_WORKERS];
};

void mailing_add(struct mailing *mailing, struct client_ref listener);
/* Ends the mailing. An error disconnects the listeners; without one, an empty notification confirms. */
void mailing_send(const struct mailing *mailing, struct bytes notification, const struct error *error);
