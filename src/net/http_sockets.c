#include "net/http_sockets.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

#include "config/http_listen.h"
#include "net/socket.h"

struct http_sockets http_sockets;

static struct http_sockets inherited;

void http_sockets_inherit(int fd)
{
    if (inherited.count < MAX_HTTP_SOCKETS)
        inherited.fds[inherited.count++] = fd;
    else
        close(fd);
}

/* -1 if none has that address. */
static int take_inherited(const struct address *wanted)
{
    for (size_t i = 0; i < inherited.count; i++) {
        int fd = inherited.fds[i];
        struct address own = address_local(fd, 0);
        if (own.family == wanted->family && own.port == wanted->port &&
            memcmp(own.ip, wanted->ip, sizeof own.ip) == 0) {
            inherited.fds[i] = inherited.fds[--inherited.count];
            return fd;
        }
    }
    return -1;
}

/* Returns false if the address is another program's. One that this machine lacks, as it may IPv6, is passed
 * over. */
static bool listen_at(const struct endpoint *endpoint, const struct config_settings *settings)
{
    struct address address = address_of(endpoint, 0);
    char text[ADDRESS_TEXT_SIZE];
    int fd = take_inherited(&address);
    if (fd < 0)
        fd = socket_bind(endpoint, settings);
    if (fd >= 0 && listen(fd, SOMAXCONN) == 0) {
        log_write(LEVEL_LOG, "serving http://%s/", address_text(&address, text));
        http_sockets.fds[http_sockets.count++] = fd;
        return true;
    }
    int error = errno;
    log_write(LEVEL_WARNING, "cannot serve HTTP on %s: %s", address_text(&address, text), strerror(error));
    if (fd >= 0)
        close(fd);
    return error != EADDRINUSE;
}

static bool listen_as_configured(const struct config_settings *settings)
{
    struct http_listen wanted;
    http_listen_parse(&wanted, settings->http_listen);
    struct addrinfo hints = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM}, *found;
    int status = getaddrinfo(strcmp(wanted.host, "*") == 0 ? NULL : wanted.host, "0", &hints, &found);
    if (status != 0) {
        log_write(LEVEL_WARNING, "cannot serve HTTP on %s: %s", wanted.host, gai_strerror(status));
        return false;
    }
    bool is_free = true;
    for (const struct addrinfo *each = found;
         is_free && each != NULL && http_sockets.count < MAX_HTTP_SOCKETS; each = each->ai_next) {
        struct endpoint endpoint;
        endpoint_from(&endpoint, each->ai_addr, wanted.port);
        is_free = listen_at(&endpoint, settings);
    }
    freeaddrinfo(found);
    return is_free && http_sockets.count > 0;
}

bool http_sockets_open(const struct config_settings *settings)
{
    bool is_open = settings->http_listen == NULL || listen_as_configured(settings);
    if (!is_open)
        log_write(LEVEL_FATAL, "failed to listen on http_listen: %s", settings->http_listen);
    while (inherited.count > 0)
        close(inherited.fds[--inherited.count]);
    return is_open;
}
