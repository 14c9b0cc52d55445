/* Making sockets. */
#pragma once

#include "config/config.h"
#include "net/address.h"

/* Applies the tcp_ settings. Sockets accepted from a listener inherit them. */
void socket_tune(int fd, int family, const struct config_settings *settings);
/* Returns a non-blocking socket, bound but not yet listening, or -1 with errno set. */
int socket_bind(const struct endpoint *endpoint, const struct config_settings *settings);
/* Starts a connection. Returns a non-blocking socket, or -1 with errno set. */
int socket_connect(const struct endpoint *endpoint, const struct config_settings *settings);
