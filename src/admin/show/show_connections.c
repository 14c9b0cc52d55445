/* SHOW for single connections. The workers copy what is needed; sorting and formatting are left to the
 * control thread. */
#include <stdlib.h>
#include <time.h>

#include "admin/control.h"
#include "net/listener.h"
#include "net/tls.h"
#include "session/readback.h"
#include "show.h"
#include "wire/writer.h"

#define CONNECTION_COLUMNS                                                                                \
    "type user database replication state addr port:i local_addr local_port:i connect_time request_time " \
    "wait:i wait_us:i close_needed:i ptr link remote_pid:i tls application_name prepared_statements:i id:i"
#define SOCKET_COLUMNS                                                                            \
    CONNECTION_COLUMNS " recv_pos:i pkt_pos:i pkt_remain:i send_pos:i send_remain:i pkt_avail:i " \
                       "send_avail:i"

enum {
    /* Room is made beforehand, so that no worker has to move what has been gathered. */
    USUAL_TEXTS_SIZE = 128,
    USUAL_ROW_SIZE = 256,
    SPARE_ROWS = 1024,
};

/* A state's names in SHOW CLIENTS or SERVERS, and in SHOW SOCKETS. NULL leaves the connection out. Within a
 * pool, rows come in the order of this table. */
enum {
    STATE_ACTIVE_CLIENT,
    STATE_IDLE_CLIENT,
    STATE_WAITING_CLIENT,
    STATE_CANCEL_REQUEST,
    STATE_QUEUED_CANCEL_REQUEST,
    STATE_LOGIN,
    STATE_FIRST_OF_SERVERS,
    STATE_CANCEL = STATE_FIRST_OF_SERVERS + SHOWN_STATES,
};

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

struct connection {
    /* In the census's `texts`: an offset while those may move. */
    union {
        size_t offset;
        const char *text;
    } database, user, tls;
    const struct settings *reported; /* a reference */
    const void *self;
    const void *link;
    uint64_t id;
    uint64_t connected_at;
    uint64_t request_at;
    uint64_t query_started_at;
    struct address remote;
    struct address local;
    uint32_t backend_pid;
    uint32_t statements;
    int fd;
    int link_fd;
    uint32_t in_start, in_end, out_start, out_end;
    uint32_t streaming;
    uint8_t state;
    uint8_t replication;
    bool close_needed;
};

struct census {
    struct table *table;
    struct buffer connections;
    struct buffer texts;

    /* Neighbouring rows mostly have the same addresses and minutes, which are slow to format. */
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

enum shown_state seat_shown_state(enum seat_state state)
{
    switch (state) {
    case SEAT_ACTIVE:
    case SEAT_PINNED:
    case SEAT_OUTSIDE:
        return SHOWN_ACTIVE;
    case SEAT_TESTED:
        return SHOWN_TESTED;
    case SEAT_LOGIN:
        return SHOWN_NEW;
    case SEAT_CANCELED:
        return SHOWN_CANCELED;
    default:
        return SHOWN_IDLE;
    }
}

/* Its transaction is over and answered, so the pooler's reading back is of no concern to an operator. */
static bool is_read_back(const struct client *client)
{
    return client->state == CLIENT_FINISHING && client->login == NULL &&
           client_query_started_at(client) == 0 && client->server != NULL && client->server->pins == 0;
}

/* Resets, checks and scrubs have no context. */
static bool is_reading_catalog(const struct server *server)
{
    return server->errand != NULL && server->errand_context != NULL;
}

enum shown_state server_shown_state(const struct server *server)
{
    if (server->seat.state == SEAT_IDLE && seat_needs_check(&server->seat, worker_now()))
        return SHOWN_USED;
    if (server->seat.state == SEAT_TESTED &&
        (server->client ? is_read_back(server->client) : is_reading_catalog(server)))
        return SHOWN_IDLE;
    return seat_shown_state(server->seat.state);
}

/* Gathering */

static size_t keep_text(struct census *census, const char *text)
{
    size_t offset = buffer_size(&census->texts);
    put_cstring(&census->texts, text);
    return offset;
}

static void note(struct census *census, struct connection *connection, const struct stream *stream,
                 const char *database, const char *user)
{
    char tls[TLS_TEXT_SIZE];
    connection->database.offset = keep_text(census, database ? database : "(nodb)");
    connection->user.offset = keep_text(census, user ? user : "(nouser)");
    connection->tls.offset = keep_text(census, stream_tls_describe(stream, tls));
    connection->fd = stream->fd;
    connection->in_start = stream->in.start;
    connection->in_end = stream->in.end;
    connection->out_start = stream->out.start;
    connection->out_end = stream->out.end;
    settings_ref(connection->reported);
    buffer_append(&census->connections, connection, sizeof *connection);
}

static uint8_t client_shown_state(const struct client *client, const struct server *server)
{
    if (client->state == CLIENT_CANCELING)
        return STATE_CANCEL_REQUEST;
    if (client_is_authenticating(client))
        return STATE_LOGIN;
    if (client_is_waiting(client))
        return STATE_WAITING_CLIENT;
    return server != NULL ? STATE_ACTIVE_CLIENT : STATE_IDLE_CLIENT;
}

static void note_client(void *census, const struct client *client)
{
    const struct server *server = is_read_back(client) ? NULL : client_server(client);
    struct connection connection = {
        .reported = client->reported,
        .self = client,
        .link = server,
        .link_fd = server ? server->stream.fd : 0,
        .id = client->id,
        .connected_at = client->connected_at,
        .request_at = client->request_at ? client->request_at : client->connected_at,
        .query_started_at = client_query_started_at(client),
        .remote = client->remote,
        .local = client->local,
        .statements = client->mode == POOL_SESSION ? 0 : (uint32_t)prepared_count(client->prepared),
        .streaming = client->discarding,
        .state = client_shown_state(client, server),
        .replication = client->replication,
    };
    note(census, &connection, &client->stream,
         client->state == CLIENT_CONSOLE ? CONSOLE_NAME : client_database_name(client),
         client_user_name(client));
}

/* The connections that carry them are not kept in a roster, and have no id. */
static void note_cancels(struct census *census, const struct server *server)
{
    const struct pool_key *key = &server_pool(server)->key;
    for (unsigned i = 0; i < server->cancels; i++) {
        struct connection connection = {
            .link = server,
            .connected_at = server->seat.opened_at,
            .request_at = server->seat.heard_at,
            .remote = server->remote,
            .local = server->local,
            .state = STATE_CANCEL,
        };
        connection.local.port = 0;
        note(census, &connection, &server->stream, key->database->name, key->user->name);
    }
}

static void note_server(void *census, const struct server *server)
{
    const struct client *client = server->client && !is_read_back(server->client) ? server->client : NULL;
    struct connection connection = {
        .reported = server->backend.reported,
        .self = server,
        .link = client,
        .link_fd = client ? client->stream.fd : 0,
        .id = server->id,
        .connected_at = server->seat.opened_at,
        .request_at = server->seat.heard_at,
        .remote = server->remote,
        .local = server->local,
        .backend_pid = server->pid,
        .statements = (uint32_t)copies_count(&server->backend.copies),
        .streaming = server->streaming,
        .state = (uint8_t)(STATE_FIRST_OF_SERVERS + server_shown_state(server)),
        .replication = (uint8_t)server->replication,
        .close_needed = seat_is_obsolete(&server->seat),
    };
    const struct pool_key *key = &server_pool(server)->key;
    note(census, &connection, &server->stream, key->database->name, key->user->name);
    note_cancels(census, server);
}

static int by_pool_and_state(const void *left, const void *right)
{
    const struct connection *a = *(struct connection *const *)left, *b = *(struct connection *const *)right;
    int order = strcmp(a->database.text, b->database.text);
    if (order == 0)
        order = strcmp(a->user.text, b->user.text);
    if (order == 0)
        order = a->state - b->state;
    return order != 0 ? order : (a->id > b->id) - (a->id < b->id);
}

/* Returns pointers to the connections, for the caller to free. */
static struct connection **in_order(struct census *census, size_t count)
{
    struct connection **order = xcalloc(count + 1, sizeof(struct connection *));
    for (size_t i = 0; i < count; i++) {
        struct connection *connection = order[i] = (struct connection *)(void *)census->connections.data + i;
        connection->database.text = census->texts.data + connection->database.offset;
        connection->user.text = census->texts.data + connection->user.offset;
        connection->tls.text = census->texts.data + connection->tls.offset;
        /* Only the control thread knows. */
        if (connection->state == STATE_CANCEL_REQUEST && proxy_cancel_is_queued(connection->id))
            connection->state = STATE_QUEUED_CANCEL_REQUEST;
    }
    qsort(order, count, sizeof(struct connection *), by_pool_and_state);
    return order;
}

enum sides {
    CLIENTS = 1,
    SERVERS = 2,
};

static void write_connections(struct table *table, enum sides sides,
                              void (*write)(struct census *census, const struct connection *connection))
{
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    struct census census = {
        .table = table, .wall_offset = SECONDS(wall.tv_sec) + (uint64_t)wall.tv_nsec / 1000 - clock_read()};
    size_t expected = (sides & CLIENTS ? (size_t)client_count : 0) +
                      (sides & SERVERS ? (size_t)control_count_servers(NULL) : 0);
    buffer_reserve(&census.connections, (expected + SPARE_ROWS) * sizeof(struct connection));
    buffer_reserve(&census.texts, (expected + SPARE_ROWS) * USUAL_TEXTS_SIZE);
    if (sides & CLIENTS)
        survey_clients(note_client, &census);
    if (sides & SERVERS)
        survey_servers(note_server, &census);

    size_t count = buffer_size(&census.connections) / sizeof(struct connection);
    struct connection **order = in_order(&census, count);
    buffer_reserve(table->out, count * USUAL_ROW_SIZE);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || order[i]->id == 0 || order[i]->id != order[i - 1]->id)
            write(&census, order[i]);
        settings_unref(order[i]->reported);
    }
    free(order);
    buffer_free(&census.connections);
    buffer_free(&census.texts);
}

/* Formatting */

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

static void cells_connection(struct census *census, const struct connection *connection, const char *state)
{
    static const char *const replications[] = {
        [REPLICATION_NONE] = "none", [REPLICATION_PHYSICAL] = "physical", [REPLICATION_LOGICAL] = "logical"};
    struct table *table = census->table;
    const struct address *remote = &connection->remote;
    cell_text(table, is_server(connection) ? "S" : "C");
    cell_text(table, connection->user.text);
    cell_text(table, connection->database.text);
    cell_text(table, replications[connection->replication]);
    cell_text(table, state);
    cells_address(table, &census->hosts[0], remote);
    cells_address(table, &census->hosts[1], &connection->local);
    cell_time(table, &census->times[0], connection->connected_at + census->wall_offset);
    cell_time(table, &census->times[1], connection->request_at + census->wall_offset);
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

static void write_connection(struct census *census, const struct connection *connection)
{
    if (states[connection->state].name != NULL)
        cells_connection(census, connection, states[connection->state].name);
}

static void write_socket(struct census *census, const struct connection *connection)
{
    if (states[connection->state].socket_name == NULL)
        return;
    cells_connection(census, connection, states[connection->state].socket_name);
    uint32_t unsent = connection->out_end - connection->out_start;
    uint32_t positions[] = {connection->in_end,
                            connection->in_start,
                            connection->streaming,
                            connection->out_start,
                            unsent,
                            connection->in_end - connection->in_start,
                            unsent};
    for (size_t i = 0; i < COUNT_OF(positions); i++)
        cell_number(census->table, positions[i]);
}

static void write_active_socket(struct census *census, const struct connection *connection)
{
    if (connection->in_end > connection->in_start || connection->out_end > connection->out_start ||
        connection->streaming > 0)
        write_socket(census, connection);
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

static void write_descriptor(struct census *census, const struct connection *connection)
{
    if (connection->state != STATE_CANCEL && connection->tls.text[0] == '\0' &&
        !config_is_console(connection->database.text))
        cells_descriptor(census->table, &census->hosts[0], is_server(connection) ? "server" : "client",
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
