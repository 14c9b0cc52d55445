/* Asynchronous, cached look-up of host names, through the hosts file and DNS. Everything here, callbacks
 * included, runs on the thread of the resolver's loop. No callback may call the resolver, which lasts as long
 * as the process. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>
#include <uv.h>

#include "net/address.h"

struct resolver;

struct resolver_times {
    uint64_t answer_ms;     /* how long addresses are kept, whatever their records say */
    uint64_t failure_ms;    /* how long a failure is kept */
    uint64_t zone_check_ms; /* how often the zones' serial numbers are polled; 0 = never */
};

/* Gets either an address, with port 0, or an error text; both are valid only during the call. */
typedef void resolver_callback(void *context, const struct sockaddr_storage *address, const char *error);
/* Gets each address, with port 0, that was in a name's last answer and is not in its new one. A failed
 * look-up is no answer: an outage of DNS must not cost working connections. */
typedef void resolver_vanished(const char *name, const struct address *address);
/* `addresses` is a comma-separated list of ADDRESS:0, and empty after a failure. */
typedef void resolver_host_visitor(void *context, const char *name, long long ttl_seconds,
                                   const char *addresses);
/* `serial` is 0 until it has been polled. */
typedef void resolver_zone_visitor(void *context, const char *zone, long long serial, int hosts);

/* `resolv_conf` is NULL or empty for the system's. Returns NULL and sets `error` to a constant text on
 * failure. Nothing is cached until resolver_set_times. */
struct resolver *resolver_create(uv_loop_t *loop, const char *resolv_conf, resolver_vanished *vanished,
                                 const char **error);
/* Also applies to what is already cached. */
void resolver_set_times(struct resolver *resolver, struct resolver_times times);
/* Calls back exactly once: before returning if the result is at hand, and otherwise within a few seconds.
 * Successive calls rotate through a name's addresses: its IPv4 ones, or its IPv6 ones if this host has a
 * route to none of those. */
void resolver_lookup(struct resolver *resolver, const char *name, resolver_callback *callback, void *context);

/* Forgetting takes three steps, so that it costs one pass over the names in use: all names become unwanted,
 * some are kept, and the rest go. Pending look-ups are still answered. */
void resolver_doubt_all(struct resolver *resolver);
void resolver_keep(struct resolver *resolver, const char *name);
void resolver_forget_rest(struct resolver *resolver);

/* In bytewise order of name. */
void resolver_each_host(struct resolver *resolver, resolver_host_visitor *visit, void *context);
void resolver_each_zone(struct resolver *resolver, resolver_zone_visitor *visit, void *context);
/* The queries that await a name server's answer. */
int resolver_pending(const struct resolver *resolver);
