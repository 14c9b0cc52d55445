/* The listening sockets of http_listen. The control thread makes them; from then on they only are read. */
#pragma once

#include "config/config.h"

enum {
    MAX_HTTP_SOCKETS = 8
};

struct http_sockets {
    int fds[MAX_HTTP_SOCKETS];
    size_t count;
};

extern struct http_sockets http_sockets;

/* Takes over a socket of the process that this one replaces, for http_sockets_open to keep or close. */
void http_sockets_inherit(int fd);
/* Logs why it fails. */
bool http_sockets_open(const struct config_settings *settings);
