#include "server_login.h"

#include <errno.h>
#include <stdlib.h>

#include "errand.h"
#include "hub.h"
#include "link.h"
#include "net/lookup.h"
#include "net/socket.h"
#include "wire/writer.h"

enum {
    MAX_LOGIN_MESSAGE_SIZE = 64 * 1024
};

struct server_login {
    struct server *server;
    struct task start;
    struct lookup *lookup;
    struct server_auth *auth;
    struct settings_builder reported;
    struct readback readback;
    bool connected;
};

static const struct config_database *entry_of(const struct server *server)
{
    return server_pool(server)->key.database->entry;
}

void server_login_fail(struct server *server, const char *reason, const struct error *error)
{
    /* A connection opened for one client's parameters says nothing about the others. */
    if (server->client != NULL) {
        server_fail(server, error);
        return;
    }
    pool_login_failed(server_pool(server), error, worker_now());
    server_fail(server, &(struct error){.code = error->code, .message = reason ? reason : error->message});
}

static void fail_to_connect(struct server *server, const char *reason, const char *cause)
{
    char *message = xasprintf("%s: %s", reason, cause);
    server_log(server, LEVEL_WARNING, "%s", message);
    server_login_fail(server, reason,
                      &(struct error){.code = SQLSTATE_CONNECTION_FAILURE, .message = message});
    free(message);
}

void server_login_broken(struct server *server, int error)
{
    fail_to_connect(server, server->login->connected ? "server conn crashed?" : "connect failed",
                    error ? strerror(error) : "the server closed the connection");
}

static void put_parameter(struct buffer *out, const char *name, const char *value)
{
    if (value != NULL) {
        put_cstring(out, name);
        put_cstring(out, value);
    }
}

static void send_startup_packet(struct server *server)
{
    const struct pool_key *key = &server_pool(server)->key;
    const struct config_database *entry = entry_of(server);
    struct buffer *out = server_output(server);
    size_t mark = message_begin(out, 0);
    put_u32(out, PROTOCOL_3_0);
    put_parameter(out, "user", key->user->name);
    put_parameter(out, "database", database_target(key->database));
    put_parameter(out, "client_encoding", entry->client_encoding);
    put_parameter(out, "datestyle", entry->datestyle);
    put_parameter(out, "timezone", entry->timezone);
    put_parameter(out, APPLICATION_NAME, entry->application_name);
    for (struct setting each = {0}; settings_next(server->backend.options, &each);)
        put_parameter(out, each.name, each.value);
    put_byte(out, '\0');
    message_end(out, mark);
}

/* The entry can go at any time, and everything that a login does reads it. */
static bool is_still_configured(struct server *server)
{
    if (entry_of(server) == NULL)
        server_close(server, "database removed");
    return entry_of(server) != NULL;
}

static void dial(struct server *server, const struct endpoint *endpoint)
{
    server->endpoint = *endpoint;
    server->remote = address_of(endpoint, server->remote.port);
    int fd = socket_connect(endpoint, configured());
    if (fd < 0) {
        server_login_broken(server, errno);
        return;
    }
    server_attach_socket(server, fd);
    send_startup_packet(server);
}

static void on_looked_up(void *context, const struct endpoint *endpoint, const char *error)
{
    struct server *server = context;
    server->login->lookup = NULL;
    if (!is_still_configured(server))
        return;
    if (endpoint != NULL) {
        dial(server, endpoint);
        return;
    }
    log_write(LEVEL_WARNING, "DNS lookup failed: %s: %s", entry_of(server)->host, error);
    fail_to_connect(server, "server DNS lookup failed", error);
}

static void on_start(struct task *task)
{
    struct server *server = CONTAINER_OF(task, struct server_login, start)->server;
    if (!is_still_configured(server))
        return;
    const struct config_database *entry = entry_of(server);
    const char *host = entry->host ? entry->host : configured()->unix_socket_dir;
    struct endpoint endpoint;
    server->remote.port = (uint16_t)entry->port;
    if (host == NULL)
        fail_to_connect(server, "connect failed", "the database has no host, and unix_socket_dir is empty");
    else if (entry->host != NULL && !host_is_unix(host) && !endpoint_numeric(&endpoint, host, entry->port))
        server->login->lookup = lookup_start(host, entry->port, on_looked_up, server);
    else if ((entry->host == NULL || host_is_unix(host)) && !endpoint_unix(&endpoint, host, entry->port))
        server_login_broken(server, ENAMETOOLONG);
    else
        dial(server, &endpoint);
}

void server_login_begin(struct server *server)
{
    server->login = xcalloc(1, sizeof *server->login);
    server->login->server = server;
    task_init(&server->login->start, on_start);
    worker_defer(&server->login->start);
}

void server_login_connected(struct server *server)
{
    if (server->login->connected || server->stream.output_failed)
        return;
    server->login->connected = true;
    server->local = address_local(server->stream.fd, server->remote.port);
    char local[ADDRESS_TEXT_SIZE];
    if (configured()->log_connections && server->local.family == AF_UNIX)
        server_log(server, LEVEL_LOG, "new connection to server");
    else if (configured()->log_connections)
        server_log(server, LEVEL_LOG, "new connection to server (from %s)",
                   address_text(&server->local, local));
}

void server_login_abandon(struct server *server)
{
    struct server_login *login = server->login;
    if (login == NULL)
        return;
    list_remove(&login->start.link);
    if (login->lookup != NULL)
        lookup_abandon(login->lookup);
    login->lookup = NULL;
}

void server_login_free(struct server *server)
{
    struct server_login *login = server->login;
    if (login == NULL)
        return;
    server_auth_free(login->auth);
    buffer_free(&login->reported.entries);
    readback_free(&login->readback);
    free(login);
    server->login = NULL;
}

static void enter_service(struct server *server)
{
    struct pool *pool = server_pool(server);
    struct client *client = server->client;
    server_login_free(server);
    server->backend.first_reported = settings_ref(server->backend.reported);
    pool_login_succeeded(pool);
    if (server->backend.options == NULL && !seat_is_obsolete(&server->seat))
        greetings_set_plain(&pool->greetings, server->backend.reported);

    if (server->hub != NULL) {
        hub_connected(server->hub);
    } else if (client == NULL) {
        seat_enter(&server->seat, SEAT_IDLE);
    } else {
        link_start(server);
        client_proceed(client);
    }
}

static void on_baseline_read(struct server *server)
{
    struct backend *backend = &server->backend;
    struct readback *readback = &server->login->readback;
    if (server->errand_error != NULL) {
        server_login_fail(server, "could not read what connect_query has set", server->errand_error);
        return;
    }
    backend->baseline = readback_settings(readback, NULL, server_pool(server)->key.user->name);
    backend->held = settings_ref(backend->baseline);
    backend->baseline_statements = settings_build(&readback->from_sql);
    backend->baseline_pins = readback->pins;
    backend->used_temp = true;
    /* It may have advanced a sequence, and that value is no client's. */
    backend->sequence_owner = server->id;
    enter_service(server);
}

/* What it sets is read back, so that a scrub can restore it without running the query again. */
static void on_connect_query_done(struct server *server)
{
    static const struct errand reading = {.done = on_baseline_read};
    if (server->errand_error != NULL)
        server_log(server, LEVEL_WARNING, "connect_query failed: %s", server->errand_error->message);
    if (server->replies.status != 'I') {
        server_login_fail(server, NULL,
                          &(struct error){.code = SQLSTATE_CONFIG_FILE_ERROR,
                                          .message = "connect_query left a transaction open"});
        return;
    }
    errand_begin(server, &reading, &server->login->readback);
    errand_read_back(server);
}

static void run_connect_query(struct server *server, const char *sql)
{
    static const struct errand running = {.done = on_connect_query_done};
    struct readback *readback = &server->login->readback;
    readback->all_settings = readback->guess_names = readback->channels_asked = true;
    readback->pins_asked = PIN_ADVISORY_LOCK | PIN_TEMP_OBJECT | PIN_HELD_CURSOR | PIN_PREPARED;
    struct sql_verdict verdict;
    sql_judge(bytes_of(sql), (struct sql_dialect){0}, NULL, &verdict);
    for (uint32_t i = 0; i < verdict.setting_count; i++)
        settings_add(&readback->names, verdict.settings[i], ASKED_AFTER_SET);
    sql_verdict_free(&verdict);
    errand_begin(server, &running, NULL);
    errand_query(server, sql, NULL);
}

static void take_ready(struct server *server)
{
    if (!server_auth_passed(server->login->auth)) {
        fail_to_connect(server, "server login failed", "it did not finish authentication");
        return;
    }
    server->state = SERVER_READY;
    server->backend.reported = settings_build(&server->login->reported);
    if (entry_of(server)->connect_query != NULL && server->seat.state != SEAT_OUTSIDE)
        run_connect_query(server, entry_of(server)->connect_query);
    else
        enter_service(server);
}

static void take_message(struct server *server, const struct message *message)
{
    struct bytes body = message_body(message);
    struct reader reader = reader_over(body);
    if (message->type == 'R') {
        server_auth_request(server, &server->login->auth, body);
    } else if (message->type == 'S') {
        const char *name = reader_cstring(&reader);
        settings_add(&server->login->reported, name, reader_cstring(&reader));
    } else if (message->type == 'K') {
        server->pid = reader_u32(&reader);
        server->cancel_secret = reader_u32(&reader);
    } else if (message->type == 'Z') {
        take_ready(server);
    } else if (message->type == 'E') {
        struct error error = error_parse(body);
        log_write(LEVEL_WARNING, "server login failed: FATAL %s", error.message);
        server_login_fail(server, NULL, &error);
    } else if (message->type != 'N') {
        fail_to_connect(server, "server login failed", "unexpected packet");
    }
}

void server_login_input(struct server *server)
{
    struct message message;
    while (server->state == SERVER_LOGIN && is_still_configured(server) &&
           message_peek(stream_input(&server->stream), &message)) {
        if (!message_valid(&message, MAX_LOGIN_MESSAGE_SIZE)) {
            fail_to_connect(server, "server login failed", "it does not speak PostgreSQL's protocol");
        } else if (message_complete(&message)) {
            take_message(server, &message);
            stream_consume(&server->stream, message.size);
        } else {
            break;
        }
    }
    if (server->state == SERVER_READY && stream_input(&server->stream).size > 0)
        relay_input(server);
}
