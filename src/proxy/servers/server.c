#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "caching/caching.h"
#include "listening/hub.h"
#include "query/link.h"
#include "roles.h"
#include "routing/retry.h"
#include "routing/route.h"
#include "server_login.h"
#include "sharing/ride.h"
#include "tunnel.h"
#include "upkeep/errand.h"
#include "wire/writer.h"

struct roster server_rosters[MAX_WORKERS];

void server_log(const struct server *server, enum log_level level, const char *format, ...)
{
    char message[1024], address[ADDRESS_TEXT_SIZE], host[ADDRESS_TEXT_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    const struct pool_key *key = &server_pool(server)->key;
    log_about(
        &(struct log_subject){
            .is_server = true,
            .self = server,
            .id = server->id,
            .database = key->database->name,
            .user = key->user->name,
            .address = address_text(&server->remote, address),
            .host = address_host(&server->remote, host),
            .port = server->remote.port,
            .backend_pid = server->pid,
        },
        level, message);
}

static void backend_free(struct backend *backend)
{
    settings_unref(backend->reported);
    settings_unref(backend->first_reported);
    settings_unref(backend->held);
    settings_unref(backend->baseline);
    settings_unref(backend->options);
    settings_unref(backend->riders_settings);
    settings_unref(backend->baseline_statements);
    statement_unref(backend->unnamed);
    copies_forget(&backend->copies);
    aliases_forget(&backend->copies);
}

static void give_up_seat_if_done(struct server *server)
{
    if (server->state == SERVER_CLOSED && server->cancels == 0 && server->has_seat) {
        seat_vacate(&server->seat);
        server->has_seat = false;
    }
}

void server_reap(struct server *server)
{
    give_up_seat_if_done(server);
    if (server->has_seat || server->cancels > 0 || !server->released)
        return;
    server_login_free(server);
    backend_free(&server->backend);
    replies_free(&server->replies);
    free(server->errand_error);
    free(server->host);
    free(server);
}

static struct server *server_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct server, stream);
}

static void on_arrived(struct task *task)
{
    struct server *server = CONTAINER_OF(task, struct server, task);
    server->number = roster_add(&server_rosters[worker_index], server);
    stream_attach(&server->stream);
    seat_enter(&server->seat, SEAT_IDLE);
}

static void on_released(struct stream *stream)
{
    struct server *server = server_of(stream);
    if (server->state == SERVER_CLOSED) {
        server->released = true;
        server_reap(server);
    } else {
        task_init(&server->task, on_arrived);
        worker_post(server->seat.lane->worker, &server->task);
    }
}

void server_move(struct server *server)
{
    roster_remove(&server_rosters[worker_index], server->number);
    stream_detach(&server->stream);
}

static void on_never_opened(struct task *task)
{
    on_released(&CONTAINER_OF(task, struct server, task)->stream);
}

static void disconnect(struct server *server, const char *reason)
{
    /* Behind an unfinished request, Terminate could be taken for a part of it. */
    bool at_rest =
        server->state == SERVER_READY && replies_settled(&server->replies) && !server->in_mid_request;
    if (configured()->log_disconnections)
        server_log(server, LEVEL_LOG, "closing because: %s (age=%llus)", reason,
                   (unsigned long long)(clock_since(worker_now(), server->seat.opened_at) / SECONDS(1)));
    if (server->seat.is_standby)
        roles_doubt(server_pool(server));
    server->state = SERVER_CLOSED;
    server_login_abandon(server);
    relay_drop_all(server);
    errand_drop(server);
    roster_remove(&server_rosters[worker_index], server->number);
    if (server->stream.events == NULL) {
        task_init(&server->task, on_never_opened);
        worker_defer(&server->task);
    } else {
        /* Whatever a client still had on its way must not run. A standby's last word must, and is safe. */
        if (server->replication == REPLICATION_NONE)
            buffer_free(&server->stream.out);
        if (at_rest)
            put_empty_message(server_output(server), 'X');
        stream_close(&server->stream);
    }
}

/* It holds the server only in case it asks for lastval(), or to confirm that a new statement is harmless. */
static bool loses_nothing(const struct server *server)
{
    const struct client *client = server->client;
    if (server->pins != 0 || server->in_session || client->login != NULL)
        return false;
    /* The bad news may come in the same read as the last reply. */
    if (client->state == CLIENT_ACTIVE)
        return client->mode != POOL_SESSION && link_is_over(server) && !link_expects_state(client);
    return client->state == CLIENT_IDLE ||
           (client->state == CLIENT_FINISHING && (server->errand == NULL || !link_expects_state(client)));
}

void server_fail(struct server *server, const struct error *error)
{
    if (server->state == SERVER_CLOSED)
        return;
    bool mid_message = server->streaming > 0 && !server->streaming_hidden;
    struct client *client = server->client,
                  *victim = client != NULL && !loses_nothing(server) ? client : NULL;
    bool is_unanswered = server_has_ride(server) ? server->ride.streaming_to == NULL
                                                 : victim != NULL && retry_is_possible(server);
    if (server_has_ride(server))
        victim = ride_break_up(server);
    if (server->seat.state == SEAT_IDLE)
        seat_enter(&server->seat, SEAT_CLOSING);
    disconnect(server, error->message);
    if (client != NULL)
        link_detach(server);
    if (server->hub != NULL)
        hub_lost(server->hub, error);
    give_up_seat_if_done(server);

    if (victim != NULL && is_unanswered && retry_after_loss(victim, error))
        return;
    if (victim != NULL && mid_message)
        client_close(victim, error->message);
    else if (victim != NULL)
        client_fail(victim, error);
    else if (client != NULL && client->state != CLIENT_IDLE && !client->exchange->channels.await_hub)
        link_resume(client);
}

void server_lost(struct server *server, const struct error *error)
{
    /* As during connect_query. Unless that counts as a failed login, the pool tries again without a pause. */
    if (server->state == SERVER_READY && server->login != NULL) {
        server_login_fail(server, NULL, error);
        return;
    }
    roles_doubt(server_pool(server));
    if (!server_is_replica(server))
        writes_note_upheaval(server_pool(server)->key.database);
    server_fail(server, error);
}

void server_close(struct server *server, const char *reason)
{
    server_fail(server, &(struct error){.code = SQLSTATE_CONNECTION_FAILURE, .message = reason});
}

void server_take_input(struct server *server)
{
    if (server->state == SERVER_LOGIN)
        server_login_input(server);
    else if (server->client != NULL && server->client->state == CLIENT_TUNNEL)
        tunnel_from_server(server);
    else
        relay_input(server);
}

static void on_input(struct stream *stream)
{
    server_take_input(server_of(stream));
}

static void on_ended(struct stream *stream, int error)
{
    struct server *server = server_of(stream);
    if (server->state == SERVER_LOGIN)
        dial_broken(server, error);
    else if (server->client != NULL && server->client->state == CLIENT_TUNNEL)
        client_close(server->client, "server closed the replication connection");
    else
        server_lost(server,
                    &(struct error){.code = SQLSTATE_CONNECTION_FAILURE, .message = "server conn crashed?"});
}

static void on_drained(struct stream *stream)
{
    struct server *server = server_of(stream);
    if (server->state == SERVER_LOGIN)
        dial_connected(server);
    else if (server->client != NULL)
        client_proceed(server->client);
}

static const struct stream_events events = {on_input, on_ended, on_drained, NULL, on_released};

void server_attach_socket(struct server *server, int fd)
{
    stream_open(&server->stream, fd, true, &events);
}

static struct server *server_new(struct lane *lane, enum seat_state state)
{
    struct server *server = xcalloc(1, sizeof *server);
    seat_init(&server->seat, lane, state, worker_now());
    server->has_seat = true;
    server->id = server->seat.id = next_connection_id();
    server->number = roster_add(&server_rosters[worker_index], server);

    server->replies.status = 'I';
    copies_init(&server->backend.copies);
    list_init(&server->hold.link);

    return server;
}

struct server *server_open(struct lane *lane, enum seat_state state, const struct settings *options)
{
    struct server *server = server_new(lane, state);
    server->backend.options = settings_ref(options);
    server_login_begin(server);
    return server;
}

struct server *server_adopt(struct lane *lane, int fd)
{
    struct server *server = server_new(lane, SEAT_LOGIN);
    server->state = SERVER_READY;
    stream_open(&server->stream, fd, false, &events);
    return server;
}

struct server *server_find(uint32_t number, uint64_t id)
{
    struct server *server = roster_get(&server_rosters[worker_index], number);
    return server != NULL && server->id == id ? server : NULL;
}

struct server *server_replace(struct server *old, const struct settings *options, const char *reason)
{
    if (old->seat.state != SEAT_OUTSIDE)
        seat_enter(&old->seat, SEAT_LOGIN);
    struct server *server = server_open(old->seat.lane, old->seat.state, options);
    struct client *client = old->client;
    if (client != NULL) {
        link_detach(old);
        server->client = client;
        client->server = server;
    }
    if (old->hub != NULL)
        hub_move(old->hub, server);
    old->has_seat = false;
    server_close(old, reason);
    return server;
}
