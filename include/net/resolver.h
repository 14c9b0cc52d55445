/* Asynchronous, cached look-up of host names, through the hosts file and DNS. Everything here, callbacks
 * included, runs on the thread of the resolver's loop. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>
#include <uv.h>

struct resolver;

/* Gets either an address, with port 0, or an error text; both are valid only during the call. It may
 * start look-ups, but must not close the resolver. */
typedef void resolver_callback(void *context, const struct sockaddr_storage *address, const char *error);

/* `resolv_conf` is NULL or empty for the system's. Returns NULL and sets `error` to a constant text on
 * failure. Nothing is cached until resolver_set_ttls. */
struct resolver *resolver_create(uv_loop_t *loop, const char *resolv_conf, const char **error);
/* How long answers and failures are kept. Also applies to those that are already cached. */
void resolver_set_ttls(struct resolver *resolver, uint64_t answer_ms, uint64_t failure_ms);
/* Calls back exactly once: before returning if the result is at hand, and otherwise within a few seconds.
 * Successive calls rotate through a name's addresses: its IPv4 ones, or its IPv6 ones if this host has a
 * route to none of those. */
void resolver_lookup(struct resolver *resolver, const char *name, resolver_callback *callback, void *context);
/* Fails the pending look-ups before returning. The memory is freed as the loop runs on. */
void resolver_close(struct resolver *resolver);
