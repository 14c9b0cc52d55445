#include "net/address.h"

#include <arpa/inet.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <uv.h>

bool host_is_unix(const char *host)
{
    return host[0] == '/' || host[0] == '@';
}

bool endpoint_unix(struct endpoint *endpoint, const char *directory, int port)
{
    struct sockaddr_un *address = (struct sockaddr_un *)&endpoint->address;
    *endpoint = (struct endpoint){.address.ss_family = AF_UNIX, .size = sizeof *address};
    int length = snprintf(address->sun_path, sizeof address->sun_path, "%s/.s.PGSQL.%d", directory, port);
    if (directory[0] == '@') {
        /* An abstract name has no terminator: its length is part of it. */
        address->sun_path[0] = '\0';
        endpoint->size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + (size_t)length);
    }
    return (size_t)length < sizeof address->sun_path;
}

void endpoint_from(struct endpoint *endpoint, const struct sockaddr *address, int port)
{
    bool v4 = address->sa_family == AF_INET;
    *endpoint = (struct endpoint){.size = v4 ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6)};
    memcpy(&endpoint->address, address, endpoint->size);
    if (v4)
        ((struct sockaddr_in *)&endpoint->address)->sin_port = htons((uint16_t)port);
    else
        ((struct sockaddr_in6 *)&endpoint->address)->sin6_port = htons((uint16_t)port);
}

static bool endpoint_numeric(struct endpoint *endpoint, const char *host, int port)
{
    struct sockaddr_storage parsed;
    if (uv_ip4_addr(host, port, (struct sockaddr_in *)&parsed) != 0 &&
        uv_ip6_addr(host, port, (struct sockaddr_in6 *)&parsed) != 0)
        return false;
    endpoint_from(endpoint, (struct sockaddr *)&parsed, port);
    return true;
}

enum host_form endpoint_of_host(struct endpoint *endpoint, const char *host, int port)
{
    if (host_is_unix(host))
        return endpoint_unix(endpoint, host, port) ? HOST_USABLE : HOST_TOO_LONG;
    return endpoint_numeric(endpoint, host, port) ? HOST_USABLE : HOST_NEEDS_LOOKUP;
}

struct address address_of(const struct endpoint *endpoint, int unix_port)
{
    struct address address = {.family = (uint8_t)endpoint->address.ss_family, .port = (uint16_t)unix_port};
    if (address.family == AF_INET) {
        const struct sockaddr_in *v4 = (const struct sockaddr_in *)&endpoint->address;
        memcpy(address.ip, &v4->sin_addr, sizeof v4->sin_addr);
        address.port = ntohs(v4->sin_port);
    } else if (address.family == AF_INET6) {
        const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)&endpoint->address;
        memcpy(address.ip, &v6->sin6_addr, sizeof v6->sin6_addr);
        address.port = ntohs(v6->sin6_port);
    }
    return address;
}

struct address address_local(int fd, int unix_port)
{
    struct endpoint local = {.size = sizeof local.address};
    getsockname(fd, (struct sockaddr *)&local.address, &local.size);
    return address_of(&local, unix_port);
}

void address_identify_peer(struct address *address, int fd)
{
    if (address->family != AF_UNIX)
        return;
    struct ucred peer = {.uid = (uid_t)-1};
    socklen_t size = sizeof peer;
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    address->pid = peer.pid;
    address->uid = peer.uid;
}

bool address_is_loopback(const struct address *address)
{
    return address->family == AF_INET ? address->ip[0] == IN_LOOPBACKNET
                                      : address->family == AF_INET6 &&
                                            memcmp(address->ip, &in6addr_loopback, sizeof address->ip) == 0;
}

const char *address_host(const struct address *address, char text[ADDRESS_TEXT_SIZE])
{
    if (address->family == AF_UNIX)
        return "unix";
    return inet_ntop(address->family, address->ip, text, ADDRESS_TEXT_SIZE) ? text : "unknown";
}

const char *address_text(const struct address *address, char text[ADDRESS_TEXT_SIZE])
{
    char host[ADDRESS_TEXT_SIZE];
    if (address->family == AF_UNIX && address->pid != 0)
        snprintf(text, ADDRESS_TEXT_SIZE, "unix(%d):%d", address->pid, address->port);
    else
        snprintf(text, ADDRESS_TEXT_SIZE, address->family == AF_INET6 ? "[%.46s]:%d" : "%.46s:%d",
                 address_host(address, host), address->port);
    return text;
}
