#include "link.h"

#include "caching/caching.h"
#include "cancel/cancel.h"
#include "login/login.h"
#include "prelude.h"
#include "routing/retry.h"
#include "routing/route.h"
#include "servers/tunnel.h"
#include "upkeep/upkeep.h"
#include "usage.h"

void link_wait_again(struct client *client)
{
    /* What has come back for a client that has left goes nowhere else. Its closing is already due. */
    if (client->leaving) {
        client->state = CLIENT_FINISHING;
        return;
    }
    bool asks = client->exchange->request.expected & SQL_READS_SEQUENCE;
    client->exchange->waiter.preferred = asks ? client->sequence_server : 0;
    client->exchange->waiter.is_login = client->login != NULL;
    client->state = CLIENT_WAITING;
    pool_enqueue(client->lane, &client->exchange->waiter);
}

void link_take_place(struct client *client)
{
    /* A transaction keeps the place that its BEGIN took. */
    if (client->exchange->begin != BEGIN_DEFERRED || client->exchange->waiter.since == 0)
        client->exchange->waiter.since = worker_now();
}

void link_wait(struct client *client)
{
    link_take_place(client);
    link_wait_again(client);
}

void link_stop_waiting(struct client *client)
{
    if (client->state == CLIENT_WAITING)
        pool_dequeue(client->lane, &client->exchange->waiter);
    else if (client->state == CLIENT_ROUTING)
        route_stop_waiting(client);
}

void link_assign(struct server *server, struct client *client)
{
    if (client->login == NULL)
        lane_time(client->lane, TIMING_WAIT, clock_since(worker_now(), client->exchange->waiter.since));
    if (log_enabled(LEVEL_NOISE))
        client_log(client, LEVEL_NOISE, "gets backend %u", server->pid);
    server->client = client;
    server->assigned_at = worker_now();
    client->server = server;
    link_start(server);
}

void link_start(struct server *server)
{
    struct client *client = server->client;
    struct exchange *exchange = client->exchange;
    client->state = CLIENT_ACTIVE;
    exchange->resuming = true;
    exchange->linked_at = worker_now();
    if (writes_are_tracked)
        caching_start(server);
    if (server->in_session)
        return;
    if (client->replication != REPLICATION_NONE && !login_is_looking_up(client)) {
        tunnel_start(server);
        return;
    }

    const struct settings *options;
    if (prelude_is_impossible(server, &options))
        server = server_replace(server, options, "its client needs a new backend");
    settings_unref(options);
    if (server->state != SERVER_READY)
        return;

    seat_enter(&server->seat, SEAT_ACTIVE);
    if (login_is_looking_up(client)) {
        auth_query_send(server);
        return;
    }
    if (client->login != NULL) {
        login_try_parameters(client);
        return;
    }
    server->in_session = client->mode == POOL_SESSION;
    server->reviewed_under = registry.configurations;
    retry_prepare(server);
    prelude_send(server);
    /* A deferred BEGIN that nothing has followed. */
    if (exchange->query_started_at == 0) {
        server_send_sync(server, FOR_NOBODY);
        exchange->held_back = true;
        exchange->barrier = server_is_replica(server);
    }
}

/* Other clients may see the change as soon as this one hears of it. */
static void void_catalog_after_ddl(const struct server *server)
{
    if (server->client->exchange->expected & SQL_CHANGES_CATALOG)
        trust_void(&server_pool(server)->key.database->trust);
}

void link_command_complete(struct server *server, const char *tag)
{
    void_catalog_after_ddl(server);
    if (writes_are_tracked)
        writes_note_tag(server->client, tag);
    if (server->replies.status == 'I' || strncmp(tag, "COMMIT", strlen("COMMIT")) == 0)
        route_note_commit(server);
    server->client->exchange->aborted = false;
    if (tag[0] == 'R' && strcmp(tag, "ROLLBACK") == 0)
        server->client->exchange->undone = true;
}

/* Until then a notification could be missed, or one that it has sent itself could come late. */
static bool must_await_subscriptions(const struct server *server)
{
    const struct client *client = server->client;
    uint32_t waits = client->subscriptions ? SQL_LISTENS | SQL_UNLISTENS | SQL_NOTIFIES : SQL_LISTENS;
    /* After a failed read-back, its channels are still on the server. */
    return ((client->exchange->expected & waits) || (server->pins & PIN_UNKNOWN)) &&
           server->replies.status == 'I' && replies_settled(&server->replies) && !client->exchange->resuming;
}

/* The read-only mode of a request that is sent again is not the client's. */
static void report_to_client(struct server *server)
{
    struct client *client = server->client;
    if (!client->exchange->retry.may_have_run) {
        client_report(client, server->backend.reported);
        return;
    }
    const struct settings *reported = settings_with(server->backend.reported, READ_ONLY_DEFAULT,
                                                    settings_get(client->reported, READ_ONLY_DEFAULT));
    client_report(client, reported);
    settings_unref(reported);
}

void link_ready(struct server *server)
{
    struct client *client = server->client;
    char status = server->replies.status;
    void_catalog_after_ddl(server);
    if (status == 'I')
        route_note_commit(server);
    client->exchange->begin = BEGIN_NONE;
    client->exchange->aborted = status == 'E';
    if (client->mode == POOL_STATEMENT && status != 'I') {
        client_fail_with(client, SQLSTATE_FEATURE_NOT_SUPPORTED,
                         "transaction blocks not allowed in statement pooling mode");
        return;
    }
    usage_note_ready(server);
    report_to_client(server);
    if (must_await_subscriptions(server))
        client->exchange->channels.ready_withheld = true;
    else
        client_ready(client, status);
}

void link_close_if_obsolete(struct server *server)
{
    if (configured()->server_fast_close && seat_is_obsolete(&server->seat))
        client_fail_with(server->client, SQLSTATE_ADMIN_SHUTDOWN, "database configuration changed");
}

void link_detach(struct server *server)
{
    if (writes_are_tracked && server->client->exchange != NULL)
        writes_end(server->client, server->in_mid_request || server->state == SERVER_CLOSED);
    usage_detach(server);
    server->client->server = NULL;
    server->client = NULL;
    server->streaming_hidden = true;
    server->hold_until = 0;
    server->unasked_inserts = server->open_questions = 0;
    alarm_clear(&server->hold);
    if (server->pins != 0)
        seat_set_pin(&server->seat, false, false);
    server->pins = 0;
    stream_pause(&server->stream, false);
}

void link_release(struct server *server)
{
    link_detach(server);
    upkeep_after_client(server);
}

void link_abandon(struct server *server, const char *reason)
{
    if (server->replication != REPLICATION_NONE) {
        server->in_mid_request = true;
        link_detach(server);
        server_close(server, "replication client was closed");
        return;
    }
    const struct exchange *exchange = server->client->exchange;
    uint32_t effects = exchange ? exchange->effects : 0;
    bool running = server->replies.count > 0 && server->errand == NULL;
    bool in_order = server->state == SERVER_READY && replies_settled(&server->replies) &&
                    server->errand == NULL && server->cancels == 0 && server->replies.doubtful_syncs == 0 &&
                    server->streaming == 0 && (exchange == NULL || exchange->streaming == 0);
    server->in_mid_request = !in_order;
    if (running && server->state == SERVER_READY)
        cancel_query(server);
    relay_drop_all(server);
    backend_note_effects(&server->backend, effects);
    /* Nothing will be read back. */
    if ((effects & SQL_DYNAMIC) || (server->pins & (PIN_PREPARED | PIN_UNKNOWN)))
        server->backend.has_stray_statements = true;
    if (server->pins != 0 ||
        (effects & (SQL_SETS_NAMED | SQL_SETS_CUSTOM | SQL_LISTENS | SQL_ADVANCES_SEQUENCE)) ||
        (exchange != NULL && exchange->channels.are_lent))
        server->backend.dirty = true;
    if (effects & SQL_CHANGES_CATALOG)
        trust_void(&server_pool(server)->key.database->trust);
    link_detach(server);

    if (!in_order)
        server_close(server, reason    ? reason
                             : running ? "client disconnected with query in progress"
                                       : "client disconnect while server was not ready");
    else if (server->replies.status != 'I' || server->backend.dirty)
        upkeep_roll_back(server);
    else
        upkeep_after_client(server);
}
