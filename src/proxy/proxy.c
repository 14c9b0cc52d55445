#include <strings.h>

#include "caching/caching.h"
#include "connection.h"
#include "net/listener.h"
#include "query/dispatch.h"
#include "query/idle.h"
#include "routing/route.h"
#include "upkeep/sweep.h"

const struct console_hooks *console;

void proxy_prepare(const struct console_hooks *hooks)
{
    console = hooks;
    pools_set_attendant(dispatch_lane);
}

static void on_cluster_changed(struct cluster *cluster)
{
    registry_follow_cluster(cluster);
    for (const struct database *database = registry.databases; database != NULL;
         database = database->hh.next) {
        if (cluster_of(database) == cluster)
            writes_note_upheaval(database);
    }
    route_wake_all();
}

void proxy_watch_clusters(void)
{
    static const struct cluster_events events = {on_cluster_changed, route_wake_all};
    clusters_start(&events);
}

void proxy_start(void)
{
    workers_halt(sweep_start);
    workers_resume();
    listeners_start(client_accept);
}

static struct client *next_client(uint32_t *cursor)
{
    return roster_next(&client_rosters[worker_index], cursor);
}

static struct server *next_server(unsigned worker, uint32_t *cursor)
{
    return worker < worker_count ? roster_next(&server_rosters[worker], cursor) : NULL;
}

void proxy_send_begins(void)
{
    struct client *client;
    for (uint32_t cursor = 0; (client = next_client(&cursor)) != NULL;)
        idle_send_begin(client);
}

void proxy_stop(void)
{
    struct client *client;
    for (uint32_t cursor = 0; (client = next_client(&cursor)) != NULL;) {
        if (client_can_be_told(client))
            put_error(client_output(client), "FATAL",
                      &(struct error){.code = SQLSTATE_ADMIN_SHUTDOWN, .message = "server shutting down"});
        client_close(client, NULL);
    }
    struct server *server;
    for (uint32_t cursor = 0; (server = next_server(worker_index, &cursor)) != NULL;)
        server_close(server, "pooler is shutting down");
}

void proxy_kill(const struct database *database)
{
    static const struct error killed = {.code = SQLSTATE_ADMIN_SHUTDOWN, .message = "database removed"};
    struct client *client;
    for (uint32_t cursor = 0; (client = next_client(&cursor)) != NULL;) {
        if (client->lane != NULL && (database == NULL || client_database(client) == database))
            client_fail(client, &killed);
    }
    struct server *server;
    for (uint32_t cursor = 0; (server = next_server(worker_index, &cursor)) != NULL;) {
        if (database == NULL || server_pool(server)->key.database == database)
            server_fail(server, &killed);
    }
}

void proxy_address_vanished(const char *host, const struct address *address)
{
    clusters_verify_name(host);
    workers_halt(NULL);
    for (unsigned worker = 0; worker < worker_count; worker++) {
        struct server *server;
        for (uint32_t cursor = 0; (server = next_server(worker, &cursor)) != NULL;) {
            if (server->host != NULL && strcasecmp(server->host, host) == 0 &&
                server->remote.family == address->family &&
                memcmp(server->remote.ip, address->ip, sizeof address->ip) == 0) {
                seat_make_obsolete(&server->seat);
                writes_note_upheaval(server_pool(server)->key.database);
            }
        }
    }
    workers_resume();
}
