#include "cancel.h"

#include <stdlib.h>

#include "cancel_key.h"
#include "handover/transfer.h"
#include "login/login.h"
#include "net/tls.h"
#include "query/idle.h"
#include "query/link.h"
#include "routing/route.h"
#include "sharing/ride.h"
#include "wire/writer.h"

enum {
    MAX_CANCELS_PER_SERVER = 4,
};

struct request_to_cancel {
    struct task task;
    struct client_ref requester;
    struct client_ref target;
};

struct answer {
    struct task task;
    struct client_ref requester;
    const char *reason;
};

struct cancel {
    struct server *server;
    struct client_ref requester;
};

static void on_answer(struct task *task)
{
    struct answer *answer = CONTAINER_OF(task, struct answer, task);
    struct client *requester = client_find(answer->requester);
    if (requester != NULL)
        client_close(requester, answer->reason);
    free(answer);
}

void cancel_answer(struct client_ref requester, const char *reason)
{
    if (requester.id == 0)
        return;
    struct answer *answer = xmalloc(sizeof *answer);
    *answer = (struct answer){.requester = requester, .reason = reason};
    task_init(&answer->task, on_answer);
    worker_post(requester.worker, &answer->task);
}

const char *cancel_outcome(enum delivery_result result)
{
    return result == DELIVERED   ? "successfully sent cancel request"
           : result == TIMED_OUT ? "cancel_wait_timeout"
                                 : "failed cancel request";
}

static void on_sent(void *context, enum delivery_result result)
{
    struct cancel *cancel = context;
    struct server *server = cancel->server;
    if (result == TIMED_OUT && server->state != SERVER_CLOSED)
        server_log(server, LEVEL_WARNING, "failed cancel request: cancel_wait_timeout");
    cancel_answer(cancel->requester, cancel_outcome(result));
    free(cancel);
    server->cancel_unknown |= result != DELIVERED;
    server->cancels--;
    server_pool(server)->cancels--;
    /* Its request has ended meanwhile, and the next one of the transaction is not meant. */
    struct exchange *exchange = server->client ? server->client->exchange : NULL;
    if (exchange != NULL && exchange->query_started_at == 0 && server->cancels == 0)
        exchange->cancel_sent = false;
    if (server->client != NULL)
        client_proceed(server->client);
    else if (server_has_ride(server))
        ride_after_input(server);
    else
        server_reap(server);
}

static void send_cancel(struct server *server, struct client_ref requester)
{
    static const struct courier_events events = {.done = on_sent};
    struct cancel *cancel = xmalloc(sizeof *cancel);
    *cancel = (struct cancel){server, requester};
    const uint32_t key[] = {htonl(server->pid), htonl(server->cancel_secret)};
    const char *tls_host = stream_is_encrypted(&server->stream) ? server->host : NULL;
    if (server->cancels < MAX_CANCELS_PER_SERVER &&
        courier_send(&server->endpoint, tls_host, (struct bytes){(const char *)key, sizeof key}, &events,
                     cancel)) {
        server->cancels++;
        server_pool(server)->cancels++;
        return;
    }
    server_log(server, LEVEL_WARNING, "failed cancel request");
    cancel_answer(requester, cancel_outcome(BROKEN_OFF));
    free(cancel);
}

void cancel_query(struct server *server)
{
    send_cancel(server, (struct client_ref){0});
}

/* The server that is running the client's own request, if one is. */
static struct server *server_to_cancel(struct client *client)
{
    struct server *server = client_server(client);
    if (client->state == CLIENT_ACTIVE && server->state == SERVER_READY && server->errand == NULL &&
        server->replies.count > 0) {
        client->exchange->cancel_sent = true;
        return server;
    }
    bool streams = client->state == CLIENT_RIDING && server->ride.streaming_to == client;
    return streams || client->state == CLIENT_TUNNEL ? server : NULL;
}

/* Nothing of its request has been sent yet. */
static bool awaits_own_backend(const struct client *client)
{
    return client->state == CLIENT_ACTIVE && client->server->login != NULL && client->login == NULL &&
           client->replication == REPLICATION_NONE && client->exchange->query_started_at != 0;
}

/* Returns what to log of the requester. */
static const char *cancel_locally(struct client *client)
{
    if (client->state == CLIENT_CONSOLE) {
        console->canceled(client->login->console);
        return "cancel request for console client";
    }
    if (client->state == CLIENT_RIDING || client_is_waiting(client) || awaits_own_backend(client)) {
        /* If it is the rider that is running, its ride stalls and is then given up. */
        if (client->state == CLIENT_RIDING)
            ride_leave(client);
        if (client->state == CLIENT_ACTIVE) {
            link_detach(client->server);
            exchange_rewind(client->exchange);
        }
        idle_fail_request(client, &canceled_by_user);
        client_proceed(client);
        return cancel_outcome(DELIVERED);
    }
    if (client_awaits_replica(client)) {
        client->exchange->cancel_sent = true;
        client_proceed(client);
        return cancel_outcome(DELIVERED);
    }
    if (client->state == CLIENT_FINISHING || client->state == CLIENT_MOVING)
        client->cancel_pending = stream_input(&client->stream).size > 0;
    return "cancel request for idle client";
}

static void on_request(struct task *task)
{
    struct request_to_cancel *request = CONTAINER_OF(task, struct request_to_cancel, task);
    struct client *client = client_find(request->target);
    struct server *server = client ? server_to_cancel(client) : NULL;
    if (server != NULL)
        send_cancel(server, request->requester);
    else
        cancel_answer(request->requester, client ? cancel_locally(client) : "failed cancel request");
    free(request);
}

void cancel_requested(struct client *requester, struct bytes key)
{
    if (!cancel_key_is_well_formed(key)) {
        client_close(requester, "bad cancel request");
        return;
    }
    requester->state = CLIENT_CANCELING;
    struct client_ref target = cancel_key_owner(key);
    if (target.id != 0) {
        struct request_to_cancel *request = xmalloc(sizeof *request);
        *request = (struct request_to_cancel){.requester = client_ref(requester), .target = target};
        task_init(&request->task, on_request);
        worker_post(target.worker, &request->task);
    } else if (cancel_key_peer(key) != 0) {
        peers_forward(client_ref(requester), key);
    } else if (!arrival_forward_cancel(client_ref(requester), key)) {
        client_close(requester, "failed cancel request");
    }
}
