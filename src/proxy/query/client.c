#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "cancel/cancel_key.h"
#include "connection.h"
#include "exchange.h"
#include "forward.h"
#include "handover/transfer.h"
#include "idle.h"
#include "link.h"
#include "listening/subscriptions.h"
#include "login/login.h"
#include "net/tls.h"
#include "relay.h"
#include "servers/tunnel.h"
#include "sharing/ride.h"
#include "upkeep/shortage.h"

/* How long the work of a client that has left may run on. PostgreSQL would finish it, and clients count on
 * that for a last short statement; a long one only holds a connection for nobody. */
#define LEAVING_GRACE MILLISECONDS(500)

struct roster client_rosters[MAX_WORKERS + 1];
_Atomic int client_count;

uint64_t next_connection_id(void)
{
    static _Atomic uint64_t last;
    return atomic_fetch_add_explicit(&last, 1, memory_order_relaxed) + 1;
}

struct client *client_find(struct client_ref ref)
{
    struct client *client = roster_get(&client_rosters[worker_index], ref.number);
    return client != NULL && client->id == ref.id ? client : NULL;
}

const char *client_database_name(const struct client *client)
{
    return client->login ? client->login->database : client->lane ? client_database(client)->name : NULL;
}

const char *client_user_name(const struct client *client)
{
    return client->user ? client->user->name : client->login ? client->login->user : NULL;
}

bool client_is_authenticating(const struct client *client)
{
    return client->state != CLIENT_CANCELING && client->login != NULL && client->login->step != LOGIN_PASSED;
}

struct server *client_server(const struct client *client)
{
    return client->state == CLIENT_RIDING ? client->exchange->ride : client->server;
}

uint64_t client_query_started_at(const struct client *client)
{
    return client->exchange ? client->exchange->query_started_at : 0;
}

void client_log(const struct client *client, enum log_level level, const char *format, ...)
{
    char message[1024], address[ADDRESS_TEXT_SIZE], host[ADDRESS_TEXT_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    log_about(
        &(struct log_subject){
            .self = client,
            .id = client->id,
            .database = client_database_name(client),
            .user = client_user_name(client),
            .application_name =
                settings_get(client->reported ? client->reported : client->startup, APPLICATION_NAME),
            .address = address_text(&client->remote, address),
            .host = address_host(&client->remote, host),
            .port = client->remote.port,
            .client_pid = client->remote.family == AF_UNIX ? client->remote.pid : 0,
            .backend_pid = client->server ? client->server->pid : 0,
        },
        level, message);
}

void client_adopt_reported(struct client *client, const struct settings *reported)
{
    settings_replace(&client->reported, reported);
    client->dialect =
        sql_dialect_of(settings_get(reported, "client_encoding"), settings_get(reported, "server_encoding"),
                       settings_get(reported, "standard_conforming_strings"));
}

void client_report(struct client *client, const struct settings *reported)
{
    if (reported == client->reported)
        return;
    settings_put_changes(client_output(client), client->reported, reported);
    client_adopt_reported(client, settings_ref(reported));
}

bool client_can_be_told(const struct client *client)
{
    const struct server *server = client_server(client);
    if (client->state == CLIENT_MOVING || client->state == CLIENT_CANCELING)
        return false;
    return server == NULL || server->streaming == 0 || server->streaming_hidden ||
           (client->state == CLIENT_RIDING && server->ride.streaming_to != client);
}

static void disconnect(struct client *client, const char *refusal)
{
    enum client_state state = client->state;
    link_stop_waiting(client);
    if (state == CLIENT_RIDING)
        ride_leave(client);
    if (client->login != NULL && client->login->console != NULL)
        console->closed(client->login->console);
    if (client->login != NULL)
        login_abandon(client->login);
    client->state = CLIENT_CLOSED;
    if (client->server != NULL)
        link_abandon(client->server, refusal);
    exchange_end(client);
    subscriptions_drop(client);
    if (client->is_stand_in)
        registry_count_stand_in(client->lane->pool, client->user, -1);
    else if (client->lane != NULL)
        registry_dismiss(client->lane->pool, client->user);
    cancel_key_withdraw(client);
    client_count--;
    if (client->counted)
        registry.clients--;
    roster_remove(&client_rosters[worker_index], client->number);
    stream_close(&client->stream);
}

static void log_closing(const struct client *client, const char *reason)
{
    if (reason != NULL && configured()->log_disconnections)
        client_log(client, LEVEL_LOG, "closing because: %s (age=%llus)", reason,
                   (unsigned long long)(clock_since(worker_now(), client->connected_at) / SECONDS(1)));
}

void client_close(struct client *client, const char *reason)
{
    if (client->state == CLIENT_CLOSED)
        return;
    log_closing(client, reason);
    disconnect(client, NULL);
}

void client_refuse(struct client *client, const char *reason, const struct error *error)
{
    if (client->state == CLIENT_CLOSED)
        return;
    log_closing(client, reason);
    if (configured()->log_pooler_errors)
        client_log(client, LEVEL_WARNING, "pooler error: %s", reason);
    meter_error(client->lane, error);
    if (client_can_be_told(client))
        put_error(client_output(client), "FATAL", error);
    disconnect(client, reason);
}

void client_fail(struct client *client, const struct error *error)
{
    if (client->state != CLIENT_CLOSED && login_is_looking_up(client))
        auth_query_fail(client, error);
    else
        client_refuse(client, error->message, error);
}

void client_fail_with(struct client *client, const char *code, const char *message)
{
    client_fail(client, &(struct error){.code = code, .message = message});
}

static void close_after_leaving(struct client *client)
{
    bool silent = client->request_at == 0;
    client_close(client, silent                 ? NULL
                         : client->said_goodbye ? "client close request"
                                                : "client unexpected eof");
}

static void on_grace_over(struct alarm *alarm)
{
    close_after_leaving(CONTAINER_OF(alarm, struct exchange, grace)->client);
}

/* Returns whether a server still has work of the client's that is worth waiting for. */
static bool let_work_finish(struct client *client)
{
    struct server *server = client_server(client);
    if (client->exchange == NULL || server == NULL || client->state == CLIENT_IDLE ||
        (server->replies.count == 0 && server->state == SERVER_READY))
        return false;
    server_ask_for_replies(server);
    if (!alarm_is_set(&client->exchange->grace)) {
        alarm_init(&client->exchange->grace, on_grace_over);
        alarm_set(&client->exchange->grace, worker_now() + LEAVING_GRACE);
    }
    return true;
}

/* Returns whether the client needs more input to go on. */
static bool take_input(struct client *client)
{
    if (registry.is_leasing && departure_claims_client(client))
        return false;
    switch (client->state) {
    case CLIENT_LOGIN:
        return login_input(client);
    case CLIENT_IDLE:
        return idle_input(client);
    case CLIENT_ROUTING:
    case CLIENT_WAITING:
        idle_join_begin(client);
        return false;
    case CLIENT_ACTIVE:
        /* A login uses servers too, auth_user's among them, but nothing that it sends may reach one. */
        return client->login == NULL && forward_input(client);
    case CLIENT_TUNNEL:
        return tunnel_from_client(client);
    case CLIENT_CONSOLE:
        return console->input(client->login->console);
    default:
        return false;
    }
}

void client_proceed(struct client *client)
{
    bool needs_input;
    uint8_t state;
    do {
        state = client->state;
        needs_input = take_input(client);
    } while (client->state != state && !client->stream.detached);
    if (client->stream.detached || client->state == CLIENT_MOVING)
        return;

    if (client->leaving && !let_work_finish(client))
        close_after_leaving(client);
    else
        stream_pause(&client->stream, !needs_input && stream_input(&client->stream).size >= INPUT_BACKLOG);
}

static struct client *client_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct client, stream);
}

static void on_input(struct stream *stream)
{
    client_of(stream)->request_at = client_of(stream)->active_at = worker_now();
    client_proceed(client_of(stream));
}

static void on_hung_up(struct stream *stream)
{
    client_of(stream)->leaving = true;
    client_proceed(client_of(stream));
}

static void on_ended(struct stream *stream, int error)
{
    struct client *client = client_of(stream);
    if (error == ENOMEM) {
        client_fail(client, &out_of_memory);
    } else if (client->state == CLIENT_LOGIN && stream_tls_failure(stream) != NULL) {
        client_log(client, LEVEL_WARNING, "TLS handshake error: %s", stream_tls_failure(stream));
        client_close(client, "TLS handshake error");
    } else {
        on_hung_up(stream);
    }
}

static void on_drained(struct stream *stream)
{
    struct client *client = client_of(stream);
    if (client_server(client) != NULL)
        stream_pause(&client_server(client)->stream, false);
    client_proceed(client);
}

static void on_arrived_at_console(struct task *task)
{
    struct client *client = CONTAINER_OF(task, struct login, move)->client;
    client->number = roster_add(&client_rosters[worker_index], client);
    client->worker = (uint8_t)worker_index;
    stream_attach(&client->stream);
    login_enter_console(client);
    login_resume(client);
}

void client_move_to_console(struct client *client)
{
    list_remove(&client->login->link);
    roster_remove(&client_rosters[worker_index], client->number);
    stream_detach(&client->stream);
}

static void on_released(struct stream *stream)
{
    struct client *client = client_of(stream);
    if (client->state != CLIENT_CLOSED) {
        task_init(&client->login->move, on_arrived_at_console);
        worker_post(worker_count, &client->login->move);
        return;
    }
    login_free(client);
    settings_unref(client->startup);
    settings_unref(client->settings);
    settings_unref(client->reported);
    statement_unref(client->unnamed);
    prepared_clear(&client->prepared);
    free(client);
}

static struct client *client_new(int fd)
{
    static const struct stream_events events = {on_input, on_ended, on_drained, on_hung_up, on_released};
    struct client *client = xmalloc(sizeof *client);
    *client = (struct client){
        .number = roster_add(&client_rosters[worker_index], client),
        .worker = (uint8_t)worker_index,
        .id = next_connection_id(),
        .connected_at = worker_now(),
    };
    client_count++;
    stream_open(&client->stream, fd, false, &events);
    return client;
}

static struct client *begin_login(int fd, const struct address *remote, const struct address *local)
{
    struct client *client = client_new(fd);
    client->remote = *remote;
    client->local = *local;
    login_begin(client);
    return client;
}

void client_accept(int fd, const struct address *remote, const struct address *local)
{
    begin_login(fd, remote, local);
}

void proxy_accept_page_login(int fd, struct address remote, struct address local)
{
    begin_login(fd, &remote, &local)->login->is_for_page = true;
}

struct client *client_adopt(int fd)
{
    struct client *client = client_new(fd);
    client->state = CLIENT_MOVING;
    client->served_at = clock_read();
    client->served_by = UINT8_MAX;
    stream_pause(&client->stream, true);
    return client;
}
