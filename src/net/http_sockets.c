#include "net/http_sockets.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "config/http_listen.h"
#include "inherited.h"
#include "net/socket.h"

struct http_sockets http_sockets;

static struct inherited inherited;

void http_sockets_inherit(int fd)
{
    inherited_add(&inherited, fd);
}

/* Returns false if the address is another program's. One that this machine lacks, as it may IPv6, is passed
 * over. */
static bool listen_at(const struct endpoint *endpoint, const struct config_settings *settings)
{
    struct address address = address_of(endpoint, 0);
    char text[ADDRESS_TEXT_SIZE];
    int fd = inherited_take(&inherited, &address);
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
    struct local_endpoints found;
    const char *problem = local_endpoints_find(&found, wanted.host, wanted.port);
    if (problem != NULL)
        log_write(LEVEL_WARNING, "cannot serve HTTP on %s: %s", wanted.host, problem);
    bool is_free = true;
    for (size_t i = 0; is_free && i < found.count && http_sockets.count < MAX_HTTP_SOCKETS; i++)
        is_free = listen_at(&found.endpoints[i], settings);
    return is_free && http_sockets.count > 0;
}

bool http_sockets_open(const struct config_settings *settings)
{
    bool is_open = settings->http_listen == NULL || listen_as_configured(settings);
    if (!is_open)
        log_write(LEVEL_FATAL, "failed to listen on http_listen: %s", settings->http_listen);
    inherited_close(&inherited);
    return is_open;
}
