/* What SHOW ADVICE needs to hear from a server, asked over pooled connections. Each returns false if the
 * question is not due, and otherwise begins the errand. */
#pragma once

#include "errand.h"

/* For a connection that has just logged in. A server's limit changes only with a restart. */
bool inquire_about_slots(struct server *server, const struct errand *errand);
/* For one that has become free: what the pool's other backends are doing. */
bool inquire_about_activity(struct server *server, const struct errand *errand);
