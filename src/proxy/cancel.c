#include "cancel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "idle.h"
#include "login.h"
#include "net/socket.h"
#include "ride.h"
#include "util/random.h"
#include "wire/writer.h"

enum {
    WORKER_BITS = 7,
    MAX_CANCELS_PER_SERVER = 4,
};

/* The requester waits for its socket to close, and only then sends its next query. */
struct request_to_cancel {
    struct task task;
    uint32_t number;
    uint32_t secret;
    int requester;
};

struct cancel {
    struct stream stream;
    struct alarm timeout;
    struct server *server;
    int requester;
};

/* Keeps the ids of different processes apart, and clear of those that backends have. */
static uint32_t pid_mask;

__attribute__((constructor)) static void choose_pid_mask(void)
{
    pid_mask = (random_u32() & INT32_MAX) | 1U << 30;
}

uint32_t cancel_pid(const struct client *client)
{
    return (client->number << WORKER_BITS | worker_index) ^ pid_mask;
}

static void close_requester(int requester)
{
    if (requester >= 0)
        close(requester);
}

static void finish(struct cancel *cancel)
{
    struct server *server = cancel->server;
    alarm_clear(&cancel->timeout);
    close_requester(cancel->requester);
    stream_close(&cancel->stream);
    server->cancels--;
    server_pool(server)->cancels--;
    if (server->client != NULL)
        client_proceed(server->client);
    else if (server_has_ride(server))
        ride_after_input(server);
    else
        server_reap(server);
}

static void on_timeout(struct alarm *alarm)
{
    struct cancel *cancel = CONTAINER_OF(alarm, struct cancel, timeout);
    if (cancel->server->state != SERVER_CLOSED)
        server_log(cancel->server, LEVEL_WARNING, "failed cancel request: cancel_wait_timeout");
    cancel->server->cancel_unknown = true;
    buffer_free(&cancel->stream.out);
    finish(cancel);
}

/* The server closes the connection once it has signalled the backend. */
static void on_ended(struct stream *stream, int error)
{
    struct cancel *cancel = CONTAINER_OF(stream, struct cancel, stream);
    cancel->server->cancel_unknown |= error != 0;
    finish(cancel);
}

static void on_input(struct stream *stream)
{
    stream_consume(stream, stream_input(stream).size);
}

static void on_released(struct stream *stream)
{
    free(CONTAINER_OF(stream, struct cancel, stream));
}

void cancel_query(struct server *server, int requester)
{
    static const struct stream_events events = {on_input, on_ended, on_input, NULL, on_released};
    int fd = server->cancels < MAX_CANCELS_PER_SERVER ? socket_connect(&server->endpoint, configured()) : -1;
    if (fd < 0) {
        server_log(server, LEVEL_WARNING, "failed cancel request");
        close_requester(requester);
        return;
    }
    struct cancel *cancel = xmalloc(sizeof *cancel);
    *cancel = (struct cancel){.server = server, .requester = requester};
    server->cancels++;
    server_pool(server)->cancels++;
    alarm_init(&cancel->timeout, on_timeout);
    if (configured()->cancel_wait_timeout > 0)
        alarm_set(&cancel->timeout, worker_now() + configured()->cancel_wait_timeout);

    stream_open(&cancel->stream, fd, true, &events);
    struct buffer *out = stream_output(&cancel->stream);
    size_t mark = message_begin(out, 0);
    put_u32(out, CANCEL_REQUEST_CODE);
    put_u32(out, server->pid);
    put_u32(out, server->cancel_secret);
    message_end(out, mark);
}

static void cancel_client(struct client *client, int requester)
{
    struct server *server = client->server;
    if (client->state == CLIENT_ACTIVE && server->state == SERVER_READY && server->errand == NULL &&
        server->replies.count > 0) {
        client->exchange->cancel_sent = true;
        cancel_query(server, requester);
        return;
    }
    if (client->state == CLIENT_RIDING && client->exchange->ride->ride.streaming_to == client) {
        cancel_query(client->exchange->ride, requester);
        return;
    }
    /* If it is the one that is running, its ride stalls and is then given up. */
    if (client->state == CLIENT_RIDING) {
        ride_leave(client);
        idle_fail_request(client, &canceled_by_user);
        client_proceed(client);
    } else if (client->state == CLIENT_CONSOLE) {
        console->canceled(client->login->console);
    } else if (client->state == CLIENT_WAITING && client->login == NULL) {
        idle_fail_request(client, &canceled_by_user);
        client_proceed(client);
    } else if (client->state == CLIENT_FINISHING && client->login == NULL) {
        client->cancel_pending = stream_input(&client->stream).size > 0;
    }
    close_requester(requester);
}

static void on_request(struct task *task)
{
    struct request_to_cancel *request = CONTAINER_OF(task, struct request_to_cancel, task);
    struct client *client = roster_get(&client_rosters[worker_index], request->number);
    if (client != NULL && client->cancel_secret == request->secret)
        cancel_client(client, request->requester);
    else
        close_requester(request->requester);
    free(request);
}

void cancel_requested(struct client *requester, struct bytes key)
{
    struct reader reader = reader_over(key);
    uint32_t place = reader_u32(&reader) ^ pid_mask, secret = reader_u32(&reader);
    unsigned worker = place & ((1U << WORKER_BITS) - 1);
    if (!reader_finished(&reader) || worker > worker_count) {
        client_close(requester, "bad cancel request");
        return;
    }
    struct request_to_cancel *request = xmalloc(sizeof *request);
    *request = (struct request_to_cancel){.number = place >> WORKER_BITS,
                                          .secret = secret,
                                          .requester = fcntl(requester->stream.fd, F_DUPFD_CLOEXEC, 0)};
    task_init(&request->task, on_request);
    client_close(requester, "cancel request");
    worker_post(worker, &request->task);
}
