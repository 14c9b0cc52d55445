/* Choosing a server's host, and reaching it. */
#include <errno.h>

#include "net/lookup.h"
#include "net/socket.h"
#include "net/tls.h"
#include "routing/route.h"
#include "server_login.h"

static void connect_to(struct server *server, const struct endpoint *endpoint)
{
    server->endpoint = *endpoint;
    server->remote = address_of(endpoint, server->remote.port);
    int fd = socket_connect(endpoint, configured());
    if (fd < 0) {
        server_login_fail_because(server, "connect failed", strerror(errno));
        return;
    }
    server_attach_socket(server, fd);
    if (server->remote.family != AF_UNIX)
        stream_request_tls(&server->stream, server->host);
    server_login_send_startup(server);
}

static void on_looked_up(void *context, const struct endpoint *endpoint, const char *error)
{
    struct server *server = context;
    server->login->lookup = NULL;
    if (!server_is_still_configured(server))
        return;
    if (endpoint != NULL) {
        connect_to(server, endpoint);
        return;
    }
    log_write(LEVEL_WARNING, "DNS lookup failed: %s: result=0 (%s)", server->host, error);
    server_login_fail_because(server, "server DNS lookup failed", error);
}

void dial_begin(struct server *server)
{
    struct server_login *login = server->login;
    const struct config_database *entry = server_entry(server);
    login->host_index = pool_choose_host(server_pool(server), login->hosts_tried, worker_now());
    login->hosts_tried |= UINT64_C(1) << login->host_index;
    const struct pool *pool = server_pool(server);
    const struct host *member = cluster_of(pool->key.database) ? pool->host : NULL;
    server->host = xstrdup(member                   ? member->name
                           : entry->hosts.count > 0 ? entry->hosts.names[login->host_index]
                                                    : NULL);
    int port = server->remote.port = (uint16_t)(member ? member->port : entry->port);
    if (pool->has_no_host) {
        server_login_fail_because(server, "connect failed", "no host has the role");
        return;
    }

    const char *directory = configured()->unix_socket_dir;
    if (server->host == NULL && directory == NULL) {
        server_login_fail_because(server, "connect failed",
                                  "the database has no host, and unix_socket_dir is empty");
        return;
    }
    struct endpoint endpoint;
    enum host_form form = server->host != NULL ? endpoint_of_host(&endpoint, server->host, port)
                          : endpoint_unix(&endpoint, directory, port) ? HOST_USABLE
                                                                      : HOST_TOO_LONG;
    if (form == HOST_USABLE)
        connect_to(server, &endpoint);
    else if (form == HOST_NEEDS_LOOKUP)
        login->lookup = lookup_start(server->host, port, on_looked_up, server);
    else
        server_login_fail_because(server, "connect failed", strerror(ENAMETOOLONG));
}

void dial_connected(struct server *server)
{
    if (server->login->connected || server->stream.output_failed)
        return;
    server->login->connected = true;
    server->local = address_local(server->stream.fd, server->remote.port);
    if (!configured()->log_connections)
        return;
    char local[ADDRESS_TEXT_SIZE], tls[TLS_TEXT_SIZE];
    if (server->local.family == AF_UNIX)
        server_log(server, LEVEL_LOG, "new connection to server");
    else
        server_log(server, LEVEL_LOG, "new connection to server (from %s)",
                   address_text(&server->local, local));
    if (stream_is_encrypted(&server->stream))
        server_log(server, LEVEL_LOG, "SSL established: %s", stream_tls_describe(&server->stream, tls));
}

void dial_broken(struct server *server, int error)
{
    const char *tls_failure = stream_tls_failure(&server->stream);
    if (tls_failure != NULL && strcmp(tls_failure, "server refused SSL") == 0)
        server_login_fail_because(server, tls_failure, "server_tls_sslmode requires it");
    else if (tls_failure != NULL)
        server_login_fail_because(server, "TLS handshake error", tls_failure);
    else
        server_login_fail_because(server,
                                  server->login->connected ? "server conn crashed?" : "connect failed",
                                  error ? strerror(error) : "the server closed the connection");
}

bool dial_next_host(struct server *server, const char *reason)
{
    const struct config_database *entry = server_entry(server);
    uint64_t tried = server->login->hosts_tried;
    if (entry == NULL || entry->hosts.count <= 1)
        return false;
    pool_avoid_host(server_pool(server), server->login->host_index, worker_now());
    if ((size_t)__builtin_popcountll(tried) >= entry->hosts.count)
        return false;
    server_replace(server, server->backend.options, reason)->login->hosts_tried = tried;
    return true;
}
