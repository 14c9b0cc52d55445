#include "roll_call.h"

#include <stdlib.h>

#include "net/tls.h"
#include "proxy/proxy.h"
#include "survey.h"
#include "wire/writer.h"

/* Room is made beforehand, so that no worker has to move what has been gathered. */
enum {
    USUAL_TEXTS_SIZE = 128,
    SPARE_ROWS = 1024,
};

static size_t keep_text(struct roll_call *roll, const char *text)
{
    size_t offset = buffer_size(&roll->texts);
    put_cstring(&roll->texts, text);
    return offset;
}

static void note(struct roll_call *roll, struct connection *connection, const struct stream *stream,
                 const char *database, const char *user)
{
    char tls[TLS_TEXT_SIZE];
    connection->database.offset = keep_text(roll, database ? database : "(nodb)");
    connection->user.offset = keep_text(roll, user ? user : "(nouser)");
    connection->tls.offset = keep_text(roll, stream_tls_describe(stream, tls));
    connection->fd = stream->fd;
    connection->in_start = stream->in.start;
    connection->in_end = stream->in.end;
    connection->out_start = stream->out.start;
    connection->out_end = stream->out.end;
    settings_ref(connection->reported);
    buffer_append(&roll->connections, connection, sizeof *connection);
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

static void note_client(void *roll, const struct client *client)
{
    const struct server *server = client_is_only_read_back(client) ? NULL : client_server(client);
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
    note(roll, &connection, &client->stream,
         client->state == CLIENT_CONSOLE ? CONSOLE_NAME : client_database_name(client),
         client_user_name(client));
}

/* The connections that carry them are not kept in a roster, and have no id. */
static void note_cancels(struct roll_call *roll, const struct server *server)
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
        note(roll, &connection, &server->stream, key->database->name, key->user->name);
    }
}

static void note_server(void *roll, const struct server *server)
{
    const struct client *client =
        server->client && !client_is_only_read_back(server->client) ? server->client : NULL;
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
    note(roll, &connection, &server->stream, key->database->name, key->user->name);
    note_cancels(roll, server);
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

static void put_in_order(struct roll_call *roll)
{
    size_t count = BUFFER_COUNT(&roll->connections, struct connection);
    struct connection **order = roll->in_order = xcalloc(count + 1, sizeof(struct connection *));
    for (size_t i = 0; i < count; i++) {
        struct connection *connection = order[i] = BUFFER_ITEMS(&roll->connections, struct connection) + i;
        connection->database.text = roll->texts.data + connection->database.offset;
        connection->user.text = roll->texts.data + connection->user.offset;
        connection->tls.text = roll->texts.data + connection->tls.offset;
        /* Only the control thread knows. */
        if (connection->state == STATE_CANCEL_REQUEST && proxy_cancel_is_queued(connection->id))
            connection->state = STATE_QUEUED_CANCEL_REQUEST;
    }
    qsort(order, count, sizeof(struct connection *), by_pool_and_state);
    /* One that changed its worker meanwhile may have been seen twice. */
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || order[i]->id == 0 || order[i]->id != order[i - 1]->id)
            order[roll->count++] = order[i];
    }
}

struct roll_call roll_call_take(enum sides sides)
{
    struct roll_call roll = {0};
    size_t expected = (sides & CLIENTS ? (size_t)client_count : 0) +
                      (sides & SERVERS ? (size_t)registry_count_servers(NULL) : 0);
    buffer_reserve(&roll.connections, (expected + SPARE_ROWS) * sizeof(struct connection));
    buffer_reserve(&roll.texts, (expected + SPARE_ROWS) * USUAL_TEXTS_SIZE);
    if (sides & CLIENTS)
        survey_clients(note_client, &roll);
    if (sides & SERVERS)
        survey_servers(note_server, &roll);
    put_in_order(&roll);
    return roll;
}

void roll_call_free(struct roll_call *roll)
{
    for (size_t i = 0; i < BUFFER_COUNT(&roll->connections, struct connection); i++)
        settings_unref(BUFFER_ITEMS(&roll->connections, struct connection)[i].reported);
    free(roll->in_order);
    buffer_free(&roll->connections);
    buffer_free(&roll->texts);
}
