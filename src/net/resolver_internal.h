/* What the resolver's files share. */
#pragma once

#include <ares.h>

#include "net/resolver.h"
#include "util/hash.h"
#include "util/list.h"

struct zone;

struct host {
    UT_hash_handle hh;
    struct resolver *resolver;
    char *name;
    struct list waiters;
    bool querying;
    bool unwanted; /* to be freed when its query ends */
    uint64_t asked_at;

    /* The last result: an error, or else the addresses, of which there are none before the first. They
     * outlast an error, as the next answer is compared with them. */
    uint64_t resolved_at;
    const char *error;
    struct sockaddr_storage *addresses;
    size_t address_count;
    size_t turn;

    struct zone *zone; /* NULL for a name of one label */
    struct list zone_link;
    bool outdated; /* its zone has changed since it was last asked for, or that query got no answer */
};

struct resolver {
    uv_timer_t timer; /* ticks while there are queries */
    uv_timer_t zone_timer;
    ares_channel channel;
    struct list watches;
    struct host *hosts;
    struct zone *zones;
    size_t query_count;
    struct resolver_times times;
    resolver_vanished *vanished;
};

/* resolver.c */

/* These go around every query, so that c-ares gets its ticks. */
void resolver_query_begins(struct resolver *resolver);
void resolver_query_ends(struct resolver *resolver);
/* Asks for the host's addresses, unless that is under way. */
void resolver_ask(struct host *host);

/* resolver_sockets.c */

/* For ARES_OPT_SOCK_STATE_CB. */
void resolver_watch_socket(void *resolver, ares_socket_t socket, int readable, int writable);

/* resolver_zones.c */

void zone_join(struct host *host);
void zone_leave(struct host *host);
/* Polls every so many milliseconds; 0 stops. */
void zones_schedule(struct resolver *resolver, uint64_t period_ms);
