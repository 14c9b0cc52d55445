#include "server_login.h"

#include <stdlib.h>

#include "listening/hub.h"
#include "login/login.h"
#include "net/lookup.h"
#include "query/link.h"
#include "roles.h"
#include "routing/route.h"
#include "upkeep/errand.h"
#include "upkeep/inquiry.h"
#include "wire/writer.h"

enum {
    MAX_LOGIN_MESSAGE_SIZE = 64 * 1024
};

void server_login_fail(struct server *server, const char *reason, const struct error *error)
{
    reason = reason ? reason : error->message;
    /* A client's wrong password says nothing about the host, and looks like any other refusal. */
    if (passthrough_client(server) != NULL && error_is(error, SQLSTATE_INVALID_PASSWORD)) {
        authenticate_refuse(server->client, "the server refused the password");
        return;
    }
    meter_count(server->seat.lane, COUNT_SERVER_LOGIN_FAILURES);
    if (dial_next_host(server, reason))
        return;
    /* A connection opened for one client says nothing about the others. */
    if (server->client != NULL) {
        /* A replica's refusal is not the client's to hear, as the primary can serve it. */
        if (server_is_replica(server))
            server_close(server, reason);
        else
            server_fail(server, error);
        return;
    }
    if (!seat_is_obsolete(&server->seat))
        pool_login_failed(server_pool(server), error, worker_now());
    roles_doubt(server_pool(server));
    server_fail(server, &(struct error){.code = error->code, .message = reason});
}

void server_login_fail_because(struct server *server, const char *reason, const char *cause)
{
    char *message = xasprintf("%s: %s", reason, cause);
    server_log(server, LEVEL_WARNING, "%s", message);
    server_login_fail(server, reason,
                      &(struct error){.code = SQLSTATE_CONNECTION_FAILURE, .message = message});
    free(message);
}

static void put_parameter(struct buffer *out, const char *name, const char *value)
{
    if (value != NULL) {
        put_cstring(out, name);
        put_cstring(out, value);
    }
}

void server_login_send_startup(struct server *server)
{
    const struct pool_key *key = &server_pool(server)->key;
    const struct config_database *entry = server_entry(server);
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
    if (server->replication != REPLICATION_NONE)
        put_parameter(out, "replication", server->replication == REPLICATION_LOGICAL ? "database" : "true");
    put_byte(out, '\0');
    message_end(out, mark);
}

bool server_is_still_configured(struct server *server)
{
    if (server_entry(server) == NULL)
        server_close(server, "database removed");
    return server_entry(server) != NULL;
}

static void on_start(struct task *task)
{
    struct server *server = CONTAINER_OF(task, struct server_login, start)->server;
    if (server->client != NULL && !login_is_looking_up(server->client))
        server->replication = server->client->replication;
    if (server_is_still_configured(server))
        dial_begin(server);
}

void server_login_begin(struct server *server)
{
    server->login = xcalloc(1, sizeof *server->login);
    server->login->server = server;
    task_init(&server->login->start, on_start);
    worker_defer(&server->login->start);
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
    settings_builder_free(&login->reported);
    readback_free(&login->readback);
    free(login);
    server->login = NULL;
}

static void enter_service(struct server *server)
{
    struct pool *pool = server_pool(server);
    struct client *client = server->client;
    meter_count(server->seat.lane, COUNT_SERVER_LOGINS);
    server_login_free(server);
    server->backend.first_reported = settings_ref(server->backend.reported);
    if (server->replication == REPLICATION_NONE)
        pool_forget_failure(pool);
    if (server->replication == REPLICATION_NONE && server->backend.options == NULL &&
        !seat_is_obsolete(&server->seat))
        roles_learn_greeting(server);

    if (server->hub != NULL) {
        hub_connected(server->hub);
    } else if (client == NULL) {
        seat_enter(&server->seat, SEAT_IDLE);
    } else {
        link_start(server);
        client_proceed(client);
    }
}

static void take_isolation(struct server *server, struct bytes row)
{
    struct bytes level = {0};
    read_row(row, &level, 1);
    server->reads_committed = bytes_equal(level, bytes_of("read committed"));
}

static void ask_isolation(struct server *server)
{
    static const struct errand asking = {.done = enter_service};
    static const struct row_taker isolation = {take_isolation};
    if (!server_is_replica(server)) {
        enter_service(server);
        return;
    }
    errand_begin(server, &asking, NULL);
    errand_query(server, "SHOW default_transaction_isolation", &isolation);
}

static void finish_login(struct server *server)
{
    static const struct errand inquiring = {.done = ask_isolation};
    if (!inquire_about_slots(server, &inquiring))
        ask_isolation(server);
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
    finish_login(server);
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
        server_login_fail_because(server, "server login failed", "it did not finish authentication");
        return;
    }
    server->state = SERVER_READY;
    server->backend.reported = settings_build(&server->login->reported);
    if (!roles_admit(server) || (passthrough_client(server) != NULL && !passthrough_passed(server)))
        return;
    if (server_entry(server)->connect_query != NULL && server->seat.state != SEAT_OUTSIDE &&
        server->replication != REPLICATION_PHYSICAL)
        run_connect_query(server, server_entry(server)->connect_query);
    else
        finish_login(server);
}

static void take_message(struct server *server, const struct message *message)
{
    struct bytes body = message_body(message);
    struct reader reader = reader_over(body);
    if (message->type == 'R') {
        server_auth_request(server, body);
    } else if (message->type == 'S') {
        const char *name = reader_cstring(&reader);
        settings_add(&server->login->reported, name, reader_cstring(&reader));
        if (server->login->reported.count > MAX_REPORTED_PARAMETERS)
            server_login_fail(server, NULL, &too_many_parameters);
    } else if (message->type == 'K') {
        server->pid = reader_u32(&reader);
        server->cancel_secret = reader_u32(&reader);
    } else if (message->type == 'Z') {
        take_ready(server);
    } else if (message->type == 'E') {
        struct error error = error_parse(body);
        log_write(LEVEL_WARNING, "server login failed: FATAL %s", error.message);
        if (error_is(&error, SQLSTATE_INVALID_PASSWORD) && passthrough_client(server) == NULL)
            server_log(server, LEVEL_WARNING, "the server refused the password from %s",
                       server_auth_source(server->login->auth));
        server_login_fail(server, NULL, &error);
    } else if (message->type != 'N') {
        server_login_fail_because(server, "server login failed", "unexpected packet");
    }
}

/* A postmaster that cannot start a backend says why in version 2's form: a letter and a line of text. */
static void refuse_framing(struct server *server)
{
    struct reader input = reader_over(stream_input(&server->stream));
    bool is_error = reader_byte(&input) == 'E';
    const char *text = reader_cstring(&input);
    char *cause = is_error && text[0] != '\0' ? xmemdup(text, strcspn(text, "\n"))
                                              : xstrdup("it does not speak PostgreSQL's protocol");
    server_login_fail_because(server, "server login failed", cause);
    free(cause);
}

void server_login_input(struct server *server)
{
    struct message message;
    while (server->state == SERVER_LOGIN && server_is_still_configured(server) &&
           message_peek(stream_input(&server->stream), &message)) {
        if (!message_valid(&message, MAX_LOGIN_MESSAGE_SIZE)) {
            refuse_framing(server);
        } else if (message_complete(&message)) {
            take_message(server, &message);
            stream_consume(&server->stream, message.size);
        } else {
            break;
        }
    }
    if (server->state == SERVER_READY && stream_input(&server->stream).size > 0)
        server_take_input(server);
}
