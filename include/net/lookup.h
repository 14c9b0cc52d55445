/* Host name look-ups for workers, through the one resolver on the control thread. */
#pragma once

#include "config/config.h"
#include "net/resolver.h"

struct lookup;

/* Gets an endpoint or an error text, on the worker that asked and never before lookup_start returns. */
typedef void lookup_callback(void *context, const struct endpoint *endpoint, const char *error);

struct lookup *lookup_start(const char *host, int port, lookup_callback *callback, void *context);
/* The callback will not run. Only for a look-up that has not yet called back. */
void lookup_abandon(struct lookup *lookup);

/* The rest is for the control thread. */

/* The first call creates the resolver, and logs why if it cannot. */
bool lookups_configure(const struct config_settings *settings);
/* Drops the cached names that no database or peer of `config` has. */
void lookups_forget_unused(const struct config *config);
/* `vanished` runs while the workers do, and may halt them. */
void lookups_watch(resolver_vanished *vanished);
void lookups_each_host(resolver_host_visitor *visit, void *context);
void lookups_each_zone(resolver_zone_visitor *visit, void *context);
/* The queries that await a name server's answer. */
int lookups_pending(void);
