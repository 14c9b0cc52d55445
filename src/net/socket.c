#include "net/socket.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

static void set_option(int fd, int level, int option, int value, const char *name)
{
    if (setsockopt(fd, level, option, &value, sizeof value) != 0)
        log_write(LEVEL_WARNING, "could not apply %s: %s", name, strerror(errno));
}

static void set_unless_zero(int fd, int level, int option, int value, const char *name)
{
    if (value != 0)
        set_option(fd, level, option, value, name);
}

void socket_tune(int fd, int family, const struct config_settings *settings)
{
    if (family == AF_UNIX)
        return;
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1, "TCP_NODELAY");
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, settings->tcp_keepalive, "tcp_keepalive");
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, settings->tcp_user_timeout, "tcp_user_timeout");
    set_unless_zero(fd, IPPROTO_TCP, TCP_KEEPCNT, settings->tcp_keepcnt, "tcp_keepcnt");
    set_unless_zero(fd, IPPROTO_TCP, TCP_KEEPIDLE, settings->tcp_keepidle, "tcp_keepidle");
    set_unless_zero(fd, IPPROTO_TCP, TCP_KEEPINTVL, settings->tcp_keepintvl, "tcp_keepintvl");
    set_unless_zero(fd, SOL_SOCKET, SO_SNDBUF, settings->tcp_socket_buffer, "tcp_socket_buffer");
    set_unless_zero(fd, SOL_SOCKET, SO_RCVBUF, settings->tcp_socket_buffer, "tcp_socket_buffer");
}

const char *local_endpoints_find(struct local_endpoints *found, const char *host, int port)
{
    struct addrinfo hints = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM}, *list;
    found->count = 0;
    int status = getaddrinfo(strcmp(host, "*") == 0 ? NULL : host, "0", &hints, &list);
    if (status != 0)
        return gai_strerror(status);
    for (const struct addrinfo *each = list; each != NULL && found->count < MAX_LOCAL_ENDPOINTS;
         each = each->ai_next)
        endpoint_from(&found->endpoints[found->count++], each->ai_addr, port);
    freeaddrinfo(list);
    return NULL;
}

static int give_up(int fd)
{
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

int socket_bind(const struct endpoint *endpoint, const struct config_settings *settings)
{
    int family = endpoint->address.ss_family;
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int on = 1;
    if (fd < 0)
        return -1;
    if (family != AF_UNIX)
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (family != AF_UNIX && settings->so_reuseport)
        setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
    if (family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on);
    if (bind(fd, (const struct sockaddr *)&endpoint->address, endpoint->size) == 0)
        return fd;
    return give_up(fd);
}

int socket_connect(const struct endpoint *endpoint, const struct config_settings *settings)
{
    int family = endpoint->address.ss_family;
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    socket_tune(fd, family, settings);
    if (connect(fd, (const struct sockaddr *)&endpoint->address, endpoint->size) == 0 || errno == EINPROGRESS)
        return fd;
    return give_up(fd);
}
