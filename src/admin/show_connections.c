/* SHOW for single connections. */
#include <time.h>

#include "proxy/client.h"
#include "proxy/server.h"
#include "session/readback.h"
#include "show.h"

static const char connection_columns[] =
    "type user database replication state addr port:i local_addr local_port:i connect_time request_time "
    "wait:i "
    "wait_us:i close_needed:i ptr link remote_pid:i tls application_name prepared_statements:i id:i";

struct connection {
    const char *type;
    const char *user;
    const char *database;
    const char *state;
    const struct address *remote;
    const struct address *local;
    uint64_t connected_at;
    uint64_t request_at;
    uint64_t query_started_at;
    bool close_needed;
    const void *self;
    const void *link;
    long long remote_pid;
    const struct settings *reported;
    size_t statements;
    uint64_t id;
};

static void cells_address(struct table *table, const struct address *address)
{
    char text[ADDRESS_TEXT_SIZE];
    cell_text(table, address_host(address, text));
    cell_number(table, address->port);
}

static void cell_time(struct table *table, uint64_t moment)
{
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    time_t second =
        (time_t)((SECONDS(wall.tv_sec) + (uint64_t)wall.tv_nsec / 1000 - clock_since(clock_read(), moment)) /
                 SECONDS(1));
    struct tm local;
    char text[64];
    strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S %Z", localtime_r(&second, &local));
    cell_text(table, text);
}

static void cell_pointer(struct table *table, const void *pointer)
{
    if (pointer != NULL)
        cell_format(table, "%p", pointer);
    else
        cell_text(table, "");
}

static const char *application_name(const struct settings *reported)
{
    const char *name = settings_get(reported, APPLICATION_NAME);
    return name ? name : "";
}

static void write_connection(struct table *table, const struct connection *connection)
{
    cell_text(table, connection->type);
    cell_text(table, connection->user);
    cell_text(table, connection->database);
    cell_text(table, "none");
    cell_text(table, connection->state);
    cells_address(table, connection->remote);
    cells_address(table, connection->local);
    cell_time(table, connection->connected_at);
    cell_time(table, connection->request_at);
    cells_duration(
        table, connection->query_started_at ? clock_since(worker_now(), connection->query_started_at) : 0);
    cell_number(table, connection->close_needed);
    cell_pointer(table, connection->self);
    cell_pointer(table, connection->link);
    cell_number(table, connection->remote_pid);
    cell_text(table, "");
    cell_text(table, application_name(connection->reported));
    cell_number(table, (long long)connection->statements);
    cell_number(table, (long long)connection->id);
}

static const char *client_state_name(const struct client *client)
{
    if (client->state == CLIENT_WAITING)
        return "waiting";
    return client_server(client) != NULL ? "active" : "idle";
}

void show_clients(struct buffer *out)
{
    struct table table = table_begin(out, connection_columns);
    for (unsigned worker = 0; worker <= worker_count; worker++) {
        const struct client *client;
        for (uint32_t cursor = 0; (client = roster_next(&client_rosters[worker], &cursor)) != NULL;) {
            if (client->state == CLIENT_LOGIN)
                continue;
            write_connection(
                &table, &(struct connection){
                            .type = "C",
                            .user = client_user_name(client),
                            .database = client->lane ? client_database_name(client) : CONSOLE_NAME,
                            .state = client_state_name(client),
                            .remote = &client->remote,
                            .local = &client->local,
                            .connected_at = client->connected_at,
                            .request_at = client->request_at,
                            .query_started_at = client_query_started_at(client),
                            .self = client,
                            .link = client_server(client),
                            .remote_pid = client->remote.family == AF_UNIX ? client->remote.pid : 0,
                            .reported = client->reported,
                            .statements = client->mode == POOL_SESSION ? 0 : prepared_count(client->prepared),
                            .id = client->id,
                        });
        }
    }
}

static void each_server(struct table *table, void (*write)(struct table *, const struct server *))
{
    for (unsigned worker = 0; worker < worker_count; worker++) {
        const struct server *server;
        for (uint32_t cursor = 0; (server = roster_next(&server_rosters[worker], &cursor)) != NULL;)
            write(table, server);
    }
}

static void write_server(struct table *table, const struct server *server)
{
    static const char *const states[SEAT_STATES] = {
        [SEAT_LOGIN] = "new",
        [SEAT_IDLE] = "idle",
        [SEAT_ACTIVE] = "active",
        [SEAT_TESTED] = "tested",
        [SEAT_MOVING] = "idle",
        [SEAT_PINNED] = "active",
        [SEAT_CANCELED] = "being_canceled",
        [SEAT_CLOSING] = "idle",
        [SEAT_OUTSIDE] = "active",
    };
    const struct pool_key *key = &server_pool(server)->key;
    write_connection(table, &(struct connection){
                                .type = "S",
                                .user = key->user->name,
                                .database = key->database->name,
                                .state = states[server->seat.state],
                                .remote = &server->remote,
                                .local = &server->local,
                                .connected_at = server->seat.opened_at,
                                .request_at = server->seat.heard_at,
                                .close_needed = seat_is_obsolete(&server->seat),
                                .self = server,
                                .link = server->client,
                                .remote_pid = server->pid,
                                .reported = server->backend.reported,
                                .statements = copies_count(&server->backend.copies),
                                .id = server->id,
                            });
}

void show_servers(struct buffer *out)
{
    struct table table = table_begin(out, connection_columns);
    each_server(&table, write_server);
}

static void write_pin(struct table *table, const struct server *server)
{
    const struct client *client = server->client;
    if (server->pins == 0)
        return;
    struct buffer reasons = {0};
    pins_describe(&reasons, server->pins);
    cell_number(table, (long long)client->id);
    cell_text(table, client_user_name(client));
    cell_text(table, client_database_name(client));
    cells_address(table, &client->remote);
    cell_text(table, application_name(client->reported));
    cell_number(table, server->pid);
    cell_text(table, buffer_string(&reasons));
    cell_number(table, (long long)(clock_since(worker_now(), server->pinned_at) / SECONDS(1)));
    buffer_free(&reasons);
}

void show_pins(struct buffer *out)
{
    struct table table =
        table_begin(out, "id:i user database addr port:i application_name remote_pid:i reason age:i");
    each_server(&table, write_pin);
}
