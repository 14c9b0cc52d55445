/* Streams, the listener and outgoing connections, over sockets in memory. */
#include <stdlib.h>

#include "backend.h"
#include "net.h"
#include "net/listener.h"
#include "net/lookup.h"
#include "net/socket.h"
#include "net/stream.h"

enum {
    DIRECT_WRITE_SIZE = 16 * 1024
};

/* Stands for the stream's place in its loop, and is found through `poll.data`. */
struct watcher {
    struct task ready;
    struct stream *stream;
    struct socket *socket;
    unsigned worker;
};

static listener_callback *accept_connection;

static struct watcher *watcher_of(const struct stream *stream)
{
    return stream->poll.data;
}

static void on_changed(struct socket *socket)
{
    struct watcher *watcher = socket->owner;
    worker_post(watcher->worker, &watcher->ready);
}

static void flush(struct stream *stream)
{
    socket_send(socket_of(stream->fd), &stream->out);
    stream->blocked = buffer_size(&stream->out) > 0;
}

static void on_flush(struct task *task)
{
    struct stream *stream = CONTAINER_OF(task, struct stream, flush);
    if (!stream->blocked)
        flush(stream);
}

static void poll_input(struct stream *stream, struct socket *socket)
{
    if (stream->paused) {
        if (socket_peer_closed(socket) && !stream->hung_up && stream->events->hung_up != NULL) {
            stream->hung_up = true;
            stream->events->hung_up(stream);
        }
    } else if (socket_receive(socket, &stream->in)) {
        stream->events->input(stream);
    } else if (socket_at_end(socket)) {
        stream->input_ended = true;
        stream->events->ended(stream, 0);
    }
}

static void on_ready(struct task *task)
{
    struct watcher *watcher = CONTAINER_OF(task, struct watcher, ready);
    struct stream *stream = watcher->stream;
    if (!stream->input_ended)
        poll_input(stream, watcher->socket);
    if (stream->blocked && !stream->detached) {
        flush(stream);
        if (!stream->blocked)
            stream->events->drained(stream);
    }
}

void stream_attach(struct stream *stream)
{
    struct watcher *watcher = xmalloc(sizeof *watcher);
    *watcher = (struct watcher){.stream = stream, .socket = socket_of(stream->fd), .worker = worker_index};
    task_init(&watcher->ready, on_ready);
    task_init(&stream->flush, on_flush);
    stream->poll.data = watcher;
    stream->detached = false;
    watcher->socket->owner = watcher;
    watcher->socket->changed = on_changed;
    on_changed(watcher->socket);
    worker_defer_flush(&stream->flush);
}

void stream_open(struct stream *stream, int fd, bool connecting, const struct stream_events *events)
{
    *stream = (struct stream){.events = events, .fd = fd, .blocked = connecting};
    stream_attach(stream);
}

static void on_released(struct task *task)
{
    struct watcher *watcher = CONTAINER_OF(task, struct watcher, ready);
    struct stream *stream = watcher->stream;
    free(watcher);
    if (stream->fd < 0) {
        buffer_free(&stream->in);
        buffer_free(&stream->out);
    }
    stream->events->released(stream);
}

void stream_detach(struct stream *stream)
{
    struct watcher *watcher = watcher_of(stream);
    require(watcher->worker == worker_index, "a stream is closed or moved by a worker that does not own it");
    stream->detached = true;
    watcher->socket->changed = NULL;
    list_remove(&stream->flush.link);
    list_remove(&watcher->ready.link);
    task_init(&watcher->ready, on_released);
    worker_after_polling(&watcher->ready);
}

void stream_close(struct stream *stream)
{
    stream_detach(stream);
    socket_close(socket_of(stream->fd), &stream->out);
    stream->fd = -1;
}

void stream_consume(struct stream *stream, size_t size)
{
    if (size > 0)
        buffer_consume(&stream->in, size);
}

void stream_pause(struct stream *stream, bool paused)
{
    if (stream->paused != paused && !stream->detached)
        on_changed(watcher_of(stream)->socket);
    stream->paused = paused;
}

void stream_write(struct stream *stream, struct bytes bytes)
{
    buffer_append_bytes(stream_output(stream), bytes);
    if (bytes.size >= DIRECT_WRITE_SIZE && !stream->blocked && !stream->detached)
        flush(stream);
}

int socket_connect(const struct endpoint *endpoint, const struct config_settings *settings)
{
    struct socket *socket = socket_pair();
    backend_accept(socket->peer);
    return socket_descriptor(socket);
}

void listeners_start(listener_callback *on_connection)
{
    accept_connection = on_connection;
}

struct socket *listener_connect_from(const struct address *address)
{
    struct socket *socket = socket_pair();
    worker_index = (unsigned)between(0, worker_count - 1);
    accept_connection(socket_descriptor(socket->peer), address, address);
    return socket;
}

struct socket *listener_connect(void)
{
    return listener_connect_from(&(struct address){.ip = {127, 0, 0, 1}, .family = AF_INET});
}

struct lookup *lookup_start(const char *host, int port, lookup_callback *callback, void *context)
{
    world_fail("host names are not simulated");
}

void lookup_abandon(struct lookup *lookup)
{
    world_fail("host names are not simulated");
}
