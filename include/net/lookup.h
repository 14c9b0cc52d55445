/* Host name look-ups for workers, through the one resolver on the control thread. */
#pragma once

#include "config/config.h"
#include "net/address.h"

struct lookup;

/* Gets an endpoint or an error text, on the worker that asked and never before lookup_start returns. */
typedef void lookup_callback(void *context, const struct endpoint *endpoint, const char *error);

/* For the control thread. The first call creates the resolver, and logs why if it cannot. */
bool lookups_configure(const struct config_settings *settings);

struct lookup *lookup_start(const char *host, int port, lookup_callback *callback, void *context);
/* The callback will not run. Only for a look-up that has not yet called back. */
void lookup_abandon(struct lookup *lookup);
