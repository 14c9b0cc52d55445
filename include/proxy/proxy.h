/* Starting and stopping the proxy, and its ties to the console. */
#pragma once

#include "proxy/client.h"

/* A console client moves to the control thread once it is greeted, and all of these run there. */
struct console_hooks {
    /* Returns the client's context. */
    void *(*opened)(struct client *client, bool admin);
    /* Consumes what it can of the client's input. Returns whether it needs more to go on. */
    bool (*input)(void *context);
    void (*canceled)(void *context);
    void (*closed)(void *context);
    /* For a takeover: whether `save` would write all that a new context needs, which `restore` reads. */
    bool (*is_at_rest)(void *context);
    void (*save)(void *context, struct buffer *out);
    void (*restore)(void *context, struct bytes saved);
};

/* Before any pool exists. */
void proxy_prepare(const struct console_hooks *hooks);
/* For the control thread, once the workers run and before the first configuration. */
void proxy_watch_clusters(void);
/* For the control thread, once the workers run and the listeners are bound. */
void proxy_start(void);
/* For each worker, before the pools close: a transaction whose BEGIN has been answered counts as open. */
void proxy_send_begins(void);
/* For a worker: like an accepted connection, but from the web page's server on behalf of a browser. It has to
 * be for the console, and is always asked for a password, in the clear. */
void proxy_accept_page_login(int fd, struct address remote, struct address local);
/* For each thread: tells its clients that the process is ending, and closes every connection. */
void proxy_stop(void);
/* For each worker: closes the database's clients and servers; with NULL, those of all. */
void proxy_kill(const struct database *database);

/* The rest is for the control thread. */

/* Several times a second. While memory is short, it empties the cache and closes the greediest clients. */
void proxy_review_memory(void);
/* Makes the server connections obsolete that reached `host` at an address which it no longer has. */
void proxy_address_vanished(const char *host, const struct address *address);

/* Cancel requests for a peer. */
struct peer_load {
    int waiting;
    int connecting; /* among those in flight */
    int in_flight;
};

struct peer_load proxy_peer_load(int peer_id);
/* Whether the request of the client with this id waits for its turn with a peer. */
bool proxy_cancel_is_queued(uint64_t requester_id);
