/* How many connections each server takes, as it said when one of them was opened. From any thread. */
#pragma once

#include <stdint.h>

struct server_slots {
    int max_connections; /* 0 if it has not said */
    int reserved;
    uint64_t identity; /* the same under each of a server's names */
};

/* "host:port", which the caller frees. A NULL host is the default socket. */
char *server_label(const char *host, int port);
struct server_slots slots_of_server(const char *label);
