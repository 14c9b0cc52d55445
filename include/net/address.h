/* Where a connection leads. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

/* What a socket can be bound or connected to. */
struct endpoint {
    struct sockaddr_storage address;
    socklen_t size;
};

/* One end of a connection, as the log and the console show it. Small, as every client has two. */
struct address {
    union {
        uint8_t ip[16];
        struct {
            int32_t pid; /* of a Unix socket's peer, if known */
            uint32_t uid;
        };
    };
    uint16_t port;
    uint8_t family;
};

enum {
    ADDRESS_TEXT_SIZE = 64
};

/* A host that starts with / or @ is the directory of a Unix socket. */
bool host_is_unix(const char *host);
/* False if the path is too long. */
bool endpoint_unix(struct endpoint *endpoint, const char *directory, int port);
/* For a host of any kind. The endpoint is filled in only for HOST_USABLE. */
enum host_form {
    HOST_USABLE,
    HOST_NEEDS_LOOKUP,
    HOST_TOO_LONG,
} endpoint_of_host(struct endpoint *endpoint, const char *host, int port);
void endpoint_from(struct endpoint *endpoint, const struct sockaddr *address, int port);

/* A Unix socket gets `unix_port`, the number in its name. */
struct address address_of(const struct endpoint *endpoint, int unix_port);
struct address address_local(int fd, int unix_port);
/* Adds the peer's pid and uid to the address of a Unix socket. */
void address_identify_peer(struct address *address, int fd);
bool address_is_loopback(const struct address *address);
/* "127.0.0.1", "::1" or "unix". */
const char *address_host(const struct address *address, char text[ADDRESS_TEXT_SIZE]);
/* "127.0.0.1:5432", "[::1]:5432", "unix:5432" or "unix(PID):5432". */
const char *address_text(const struct address *address, char text[ADDRESS_TEXT_SIZE]);
