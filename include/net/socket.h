/* Making sockets. */
#pragma once

#include "config/config.h"
#include "net/address.h"

enum {
    MAX_LOCAL_ENDPOINTS = 64
};

struct local_endpoints {
    struct endpoint endpoints[MAX_LOCAL_ENDPOINTS];
    size_t count;
};

/* Where to listen for `host`, which may be "*". It blocks. Returns NULL, or why it found nothing. */
const char *local_endpoints_find(struct local_endpoints *found, const char *host, int port);
/* Applies the tcp_ settings. Sockets accepted from a listener inherit them. */
void socket_tune(int fd, int family, const struct config_settings *settings);
/* Returns a non-blocking socket, bound but not yet listening, or -1 with errno set. */
int socket_bind(const struct endpoint *endpoint, const struct config_settings *settings);
/* Starts a connection. Returns a non-blocking socket, or -1 with errno set. */
int socket_connect(const struct endpoint *endpoint, const struct config_settings *settings);
