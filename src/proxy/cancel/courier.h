/* Carries one cancel request to a server or a peer, and waits for that to close the connection. */
#pragma once

#include "connection.h"

enum delivery_result {
    DELIVERED,
    BROKEN_OFF, /* it may land all the same, like the next */
    TIMED_OUT,
};

struct courier_events {
    /* Optional: the connection is established. */
    void (*connected)(void *context);
    void (*done)(void *context, enum delivery_result result);
};

/* `tls_host` is NULL for a connection in the clear. Returns false, and will not call back, if it cannot
 * start. */
bool courier_send(const struct endpoint *endpoint, const char *tls_host, struct bytes key,
                  const struct courier_events *events, void *context);
/* Takes over a socket that is connected, or about to be. */
void courier_send_on(int fd, const char *tls_host, struct bytes key, const struct courier_events *events,
                     void *context);
