/* SHOW for single connections. */
#include <time.h>

#include "net/listener.h"
#include "session/readback.h"
#include "show.h"
#include "survey/roll_call.h"

#define CONNECTION_COLUMNS                                                                                \
    "type user database replication state addr port:i local_addr local_port:i connect_time request_time " \
    "wait:i wait_us:i close_needed:i ptr link remote_pid:i tls application_name prepared_statements:i id:i"
#define SOCKET_COLUMNS                                                                            \
    CONNECTION_COLUMNS " recv_pos:i pkt_pos:i pkt_remain:i send_pos:i send_remain:i pkt_avail:i " \
                       "send_avail:i"

enum {
    USUAL_ROW_SIZE = 256
};

/* A state's names in SHOW CLIENTS or SERVERS, and in SHOW SOCKETS. NULL leaves the connection out. */
static const struct {
    const char *name;
    const char *socket_name;
} states[] = {
    [STATE_ACTIVE_CLIENT] = {"active", "cl_active"},
    [STATE_IDLE_CLIENT] = {"idle", "cl_active"},
    [STATE_WAITING_CLIENT] = {"waiting", "cl_waiting"},
    [STATE_CANCEL_REQUEST] = {"active_cancel_req", NULL},
    [STATE_QUEUED_CANCEL_REQUEST] = {"waiting_cancel_req", NULL},
    [STATE_LOGIN] = {NULL, "cl_login"},
    [STATE_FIRST_OF_SERVERS + SHOWN_ACTIVE] = {"active", "sv_active"},
    [STATE_FIRST_OF_SERVERS + SHOWN_IDLE] = {"idle", "sv_idle"},
    [STATE_FIRST_OF_SERVERS + SHOWN_USED] = {"used", "sv_used"},
    [STATE_FIRST_OF_SERVERS + SHOWN_TESTED] = {"tested", "sv_tested"},
    [STATE_FIRST_OF_SERVERS + SHOWN_NEW] = {"new", "sv_login"},
    [STATE_FIRST_OF_SERVERS + SHOWN_CANCELED] = {"being_canceled", NULL},
    [STATE_CANCEL] = {"active_cancel", NULL},
};

/* Neighbouring rows mostly have the same addresses and minutes, which are slow to format. */
struct formatter {
    struct table *table;
    uint64_t wall_offset; /* from the monotonic clock */
    struct host_memo {
        struct address address;
        char space[ADDRESS_TEXT_SIZE];
        const char *text;
    } hosts[2];
    struct time_memo {
        time_t minute;
        char text[64];
    } times[2];
};

static void write_connections(struct table *table, enum sides sides,
                              void (*write)(struct formatter *formatter, const struct connection *connection))
{
    struct formatter formatter = {.table = table, .wall_offset = clock_read_wall() - clock_read()};
    struct roll_call roll = roll_call_take(sides);
    buffer_reserve(table->out, roll.count * USUAL_ROW_SIZE);
    for (size_t i = 0; i < roll.count; i++)
        write(&formatter, roll.in_order[i]);
    roll_call_free(&roll);
}

static void cells_address(struct table *table, struct host_memo *memo, const struct address *address)
{
    if (memo->text == NULL || memo->address.family != address->family ||
        memcmp(memo->address.ip, address->ip, sizeof address->ip) != 0) {
        memo->address = *address;
        memo->text = address_host(address, memo->space);
    }
    cell_text(table, memo->text);
    cell_number(table, address->port);
}

static void cell_time(struct table *table, struct time_memo *memo, uint64_t wall_time)
{
    time_t second = (time_t)(wall_time / SECONDS(1));
    if (memo->minute != second / 60) {
        struct tm local;
        strftime(memo->text, sizeof memo->text, "%Y-%m-%d %H:%M:%S %Z", localtime_r(&second, &local));
        memo->minute = second / 60;
    }
    char *seconds = memo->text + strlen("YYYY-MM-DD HH:MM:");
    seconds[0] = (char)('0' + second % 60 / 10);
    seconds[1] = (char)('0' + second % 10);
    cell_text(table, memo->text);
}

static void cell_application(struct table *table, const struct settings *reported)
{
    const char *name = settings_get(reported, APPLICATION_NAME);
    cell_text(table, name ? name : "");
}

static bool is_server(const struct connection *connection)
{
    return connection->state >= STATE_FIRST_OF_SERVERS;
}

static void cells_connection(struct formatter *formatter, const struct connection *connection,
                             const char *state)
{
    static const char *const replications[] = {
        [REPLICATION_NONE] = "none", [REPLICATION_PHYSICAL] = "physical", [REPLICATION_LOGICAL] = "logical"};
    struct table *table = formatter->table;
    const struct address *remote = &connection->remote;
    cell_text(table, is_server(connection) ? "S" : "C");
    cell_text(table, connection->user.text);
    cell_text(table, connection->database.text);
    cell_text(table, replications[connection->replication]);
    cell_text(table, state);
    cells_address(table, &formatter->hosts[0], remote);
    cells_address(table, &formatter->hosts[1], &connection->local);
    cell_time(table, &formatter->times[0], connection->connected_at + formatter->wall_offset);
    cell_time(table, &formatter->times[1], connection->request_at + formatter->wall_offset);
    cells_duration(
        table, connection->query_started_at ? clock_since(worker_now(), connection->query_started_at) : 0);
    cell_number(table, connection->close_needed);
    cell_pointer(table, connection->self);
    cell_pointer(table, connection->link);
    cell_number(table, is_server(connection)       ? (long long)connection->backend_pid
                       : remote->family == AF_UNIX ? remote->pid
                                                   : 0);
    cell_text(table, connection->tls.text);
    cell_application(table, connection->reported);
    cell_number(table, connection->statements);
    cell_number(table, (long long)connection->id);
}

static void write_connection(struct formatter *formatter, const struct connection *connection)
{
    if (states[connection->state].name != NULL)
        cells_connection(formatter, connection, states[connection->state].name);
}

static void write_socket(struct formatter *formatter, const struct connection *connection)
{
    if (states[connection->state].socket_name == NULL)
        return;
    cells_connection(formatter, connection, states[connection->state].socket_name);
    uint32_t unsent = connection->out_end - connection->out_start;
    uint32_t positions[] = {connection->in_end,
                            connection->in_start,
                            connection->streaming,
                            connection->out_start,
                            unsent,
                            connection->in_end - connection->in_start,
                            unsent};
    for (size_t i = 0; i < COUNT_OF(positions); i++)
        cell_number(formatter->table, positions[i]);
}

static void write_active_socket(struct formatter *formatter, const struct connection *connection)
{
    if (connection->in_end > connection->in_start || connection->out_end > connection->out_start ||
        connection->streaming > 0)
        write_socket(formatter, connection);
}

static void show_clients(struct table *table)
{
    write_connections(table, CLIENTS, write_connection);
}

static void show_servers(struct table *table)
{
    write_connections(table, SERVERS, write_connection);
}

static void show_sockets(struct table *table)
{
    write_connections(table, CLIENTS | SERVERS, write_socket);
}

static void show_active_sockets(struct table *table)
{
    write_connections(table, CLIENTS | SERVERS, write_active_socket);
}

/* SHOW FDS */

static void cells_descriptor(struct table *table, struct host_memo *memo, const char *task,
                             const struct connection *connection)
{
    static const char *const shown[] = {"client_encoding", "standard_conforming_strings", "DateStyle",
                                        "TimeZone"};
    enum {
        SECRET_COLUMNS = 3
    };
    cell_number(table, connection->fd);
    cell_text(table, task);
    cell_text(table, connection->user.text);
    cell_text(table, connection->database.text);
    cells_address(table, memo, &connection->remote);
    cell_text(table, NULL); /* the cancel key */
    cell_number(table, connection->link_fd);
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        cell_text(table, settings_get(connection->reported, shown[i]));
    for (int i = 0; i < SECRET_COLUMNS; i++)
        cell_text(table, NULL);
}

static void write_descriptor(struct formatter *formatter, const struct connection *connection)
{
    if (connection->state != STATE_CANCEL && connection->tls.text[0] == '\0' &&
        !config_is_console(connection->database.text))
        cells_descriptor(formatter->table, &formatter->hosts[0], is_server(connection) ? "server" : "client",
                         connection);
}

static void write_listener(void *table, int fd, const struct address *address)
{
    cells_descriptor(table, &(struct host_memo){0}, "pooler",
                     &(struct connection){.fd = fd, .remote = *address});
}

static void write_listeners(void *table)
{
    listeners_each(write_listener, table);
}

static void show_descriptors(struct table *table)
{
    worker_visit(0, write_listeners, table);
    write_connections(table, CLIENTS | SERVERS, write_descriptor);
}

/* SHOW PINS */

static void write_pin(void *table, const struct server *server)
{
    const struct client *client = server->client;
    if (server->pins == 0)
        return;
    struct buffer reasons = {0};
    pins_describe(&reasons, server->pins);
    cell_number(table, (long long)client->id);
    cell_text(table, client_user_name(client));
    cell_text(table, client_database_name(client));
    cells_address(table, &(struct host_memo){0}, &client->remote);
    cell_application(table, client->reported);
    cell_number(table, server->pid);
    cell_text(table, buffer_string(&reasons));
    cell_number(table, (long long)(clock_since(worker_now(), server->pinned_at) / SECONDS(1)));
    buffer_free(&reasons);
}

static void show_pins(struct table *table)
{
    survey_servers(write_pin, table);
}

const struct topic connection_topics[] = {
    {"CLIENTS", CONNECTION_COLUMNS, show_clients},
    {"SERVERS", CONNECTION_COLUMNS, show_servers},
    {"SOCKETS", SOCKET_COLUMNS, show_sockets},
    {"ACTIVE_SOCKETS", SOCKET_COLUMNS, show_active_sockets},
    {"FDS",
     "fd:i task user database addr port:i cancel:q link:i client_encoding std_strings datestyle timezone "
     "password scram_client_key:b scram_server_key:b",
     show_descriptors, .for_admins = true},
    {"PINS", "id:i user database addr port:i application_name remote_pid:i reason age:i", show_pins},
    {0},
};
