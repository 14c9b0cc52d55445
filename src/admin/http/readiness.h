/* What the HTTP thread knows of the process. The control thread publishes it several times a second, so that
 * a health check needs neither that thread nor a worker. */
#pragma once

#include "config/config.h"

/* For the control thread. */
void readiness_start(void);
/* Does not wait for the next time. */
void readiness_publish(void);
/* Why a new client would not be served just now, or NULL. */
const char *readiness_obstacle(void);

/* The rest is for any thread, and a moment behind. */

/* Likewise, for a client of that database unless it is NULL. */
const char *published_obstacle(const char *database);
/* A new reference. */
const struct config *published_config(void);
