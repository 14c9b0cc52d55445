#include "net/stream.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "send_many.h"
#include "stream_io.h"
#include "util/reserve.h"

enum {
    READ_SIZE = 256 * 1024,
    FRUGAL_READ_SIZE = 4096, /* so that buffers fill slowly while memory is short */
    DIRECT_WRITE_SIZE = 16 * 1024,
    LINGER_SECONDS = 5,
};

static _Thread_local char *read_buffer;
static _Thread_local struct {
    struct task task;
    struct stream *streams[MAX_SENDS];
    struct sending sendings[MAX_SENDS];
    size_t count;
} batch;

static void on_poll(uv_poll_t *poll, int status, int ready);

void stream_watch(struct stream *stream)
{
    int wanted = stream->blocked ? UV_WRITABLE : 0;
    bool listening = !stream->input_ended && !stream->input_waits;
    if (listening && !stream->paused)
        wanted |= UV_READABLE;
    else if (listening && !stream->hung_up && stream->events->hung_up != NULL)
        wanted |= UV_DISCONNECT;
    if (stream->detached || !stream->is_polled || wanted == stream->watching)
        return;
    stream->watching = (uint8_t)wanted;
    uv_poll_start(&stream->poll, wanted, on_poll);
}

static bool input_is_borrowed(const struct stream *stream)
{
    return stream->in.data != NULL && stream->in.capacity == 0;
}

void stream_consume(struct stream *stream, size_t size)
{
    if (input_is_borrowed(stream))
        stream->in.start += (uint32_t)size;
    else if (size > 0)
        buffer_consume(&stream->in, size);
}

static bool has_room_for(const struct buffer *in, size_t more)
{
    size_t size = buffer_size(in) + more;
    return size < LARGE_ALLOCATION || more <= in->capacity - in->end || memory_has_room(2 * size);
}

void stream_deliver(struct stream *stream, struct bytes bytes)
{
    if (!has_room_for(&stream->in, bytes.size)) {
        stream_end(stream, ENOMEM);
        return;
    }
    bool has_secret = stream->reads_secrets;
    stream->in.has_secret |= has_secret;
    if (stream->in.data == NULL)
        stream->in = (struct buffer){.data = (char *)bytes.data, .end = (uint32_t)bytes.size};
    else
        buffer_append_bytes(&stream->in, bytes);

    stream->events->input(stream);
    if (input_is_borrowed(stream)) {
        struct bytes remainder = stream_input(stream);
        stream->in = (struct buffer){.has_secret = has_secret};
        buffer_append_bytes(&stream->in, remainder);
    }
    if (has_secret)
        explicit_bzero((char *)bytes.data, bytes.size);
}

void stream_end(struct stream *stream, int error)
{
    stream->input_ended = true;
    stream->events->ended(stream, error);
}

static void receive(struct stream *stream)
{
    if (stream->through_tls && !tls_may_receive(stream))
        return;
    if (read_buffer == NULL)
        read_buffer = xmalloc(READ_SIZE);
    ssize_t size = recv(stream->fd, read_buffer, memory_is_short() ? FRUGAL_READ_SIZE : READ_SIZE, 0);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (stream->through_tls)
        tls_received(stream, read_buffer, size < 0 ? -errno : size);
    else if (size > 0)
        stream_deliver(stream, (struct bytes){read_buffer, (size_t)size});
    else
        stream_end(stream, size < 0 ? errno : 0);
}

/* The bytes that are next for the socket. */
static struct buffer *outgoing(struct stream *stream)
{
    return stream->through_tls ? tls_records(stream) : &stream->out;
}

/* Keeps what the kernel did not take of the output and of `more`. `sent` may be a negated errno value. */
static void account(struct stream *stream, struct bytes more, ssize_t sent)
{
    struct buffer *out = outgoing(stream);
    size_t buffered = buffer_size(out), total = buffered + more.size;
    /* A dead peer is reported by the reading side, which may first find its parting error. */
    stream->output_failed |= sent < 0 && sent != -EAGAIN && sent != -EINTR;
    size_t taken = stream->output_failed ? total : sent < 0 ? 0 : (size_t)sent;
    size_t from_buffer = taken < buffered ? taken : buffered;
    buffer_consume(out, from_buffer);
    buffer_append_bytes(out, bytes_after(more, taken - from_buffer));
    stream->blocked = taken < total;
    stream_watch(stream);
}

static void send_outgoing(struct stream *stream, struct bytes more)
{
    struct bytes out = buffer_bytes(outgoing(stream));
    struct iovec parts[] = {{(void *)out.data, out.size}, {(void *)more.data, more.size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    ssize_t sent = out.size + more.size > 0 ? sendmsg(stream->fd, &message, MSG_NOSIGNAL) : 0;
    account(stream, more, sent < 0 ? -errno : sent);
}

static void transmit(struct stream *stream, struct bytes more)
{
    if (!stream->through_tls) {
        send_outgoing(stream, more);
        return;
    }
    do {
        more = tls_encrypt_output(stream, more);
        send_outgoing(stream, bytes_of(""));
    } while (!stream->blocked && !tls_is_negotiating(stream) && buffer_size(&stream->out) + more.size > 0);
    buffer_append_bytes(&stream->out, more);
}

static void flush(struct stream *stream)
{
    transmit(stream, bytes_of(""));
}

static void send_batch(struct task *task)
{
    (void)task;
    send_many(batch.sendings, batch.count);
    for (size_t i = 0; i < batch.count; i++)
        account(batch.streams[i], bytes_of(""), batch.sendings[i].result);
    batch.count = 0;
}

/* Only other flushes run before the batch is sent, so its buffers stay as they are. */
static void on_flush(struct task *task)
{
    struct stream *stream = CONTAINER_OF(task, struct stream, flush);
    if (stream->blocked)
        return;
    if (stream->through_tls) {
        tls_encrypt_output(stream, bytes_of(""));
        /* More than is encrypted at a time takes several sends. */
        if (buffer_size(&stream->out) > 0 && !tls_is_negotiating(stream)) {
            flush(stream);
            return;
        }
    }
    struct bytes bytes = buffer_bytes(outgoing(stream));
    if (bytes.size == 0)
        return;
    if (batch.count == MAX_SENDS)
        send_batch(NULL);
    if (batch.task.run == NULL)
        task_init(&batch.task, send_batch);
    batch.streams[batch.count] = stream;
    batch.sendings[batch.count++] = (struct sending){.fd = stream->fd, .bytes = bytes};
    worker_defer_flush(&batch.task);
}

void stream_write(struct stream *stream, struct bytes bytes)
{
    /* Only sending shows a stream to be congested, which has to happen before small pieces pile up. */
    bool is_due = bytes.size >= DIRECT_WRITE_SIZE || buffer_size(&stream->out) >= READ_SIZE;
    if (is_due && !stream->blocked && !stream->detached)
        transmit(stream, bytes);
    else if (bytes.size > 0)
        buffer_append_bytes(stream_output(stream), bytes);
}

static void on_poll(uv_poll_t *poll, int status, int ready)
{
    struct stream *stream = CONTAINER_OF(poll, struct stream, poll);
    if (status < 0) {
        /* libuv has stopped the handle. The system calls will tell what happened. */
        stream->watching = 0;
        ready = UV_READABLE | UV_WRITABLE | UV_DISCONNECT;
    }
    if ((ready & UV_READABLE) && !stream->paused && !stream->input_ended) {
        receive(stream);
    } else if ((ready & UV_DISCONNECT) && !stream->hung_up && stream->events->hung_up != NULL) {
        stream->hung_up = true;
        stream->events->hung_up(stream);
    }
    if ((ready & UV_WRITABLE) && stream->blocked && !stream->detached) {
        flush(stream);
        if (!stream->blocked && !(stream->through_tls && tls_is_negotiating(stream)))
            stream->events->drained(stream);
    }
    stream_watch(stream);
}

void stream_pause(struct stream *stream, bool paused)
{
    if (stream->paused != paused) {
        stream->paused = paused;
        stream_watch(stream);
    }
}

/* The first turn on a worker. The flush task is borrowed for it. */
static void on_attached(struct task *task)
{
    struct stream *stream = CONTAINER_OF(task, struct stream, flush);
    task->run = on_flush;
    if (buffer_size(&stream->out) > 0 || buffer_size(outgoing(stream)) > 0)
        worker_defer_flush(task);
    if (!stream->is_polled && !stream->input_ended)
        stream_end(stream, ENOMEM);
}

/* A client has usually spoken by the time it is accepted, so polling first would cost a turn. */
static void on_opened(struct task *task)
{
    struct stream *stream = CONTAINER_OF(task, struct stream, flush);
    on_attached(task);
    if (stream->watching == UV_READABLE)
        on_poll(&stream->poll, 0, UV_READABLE);
}

void stream_attach(struct stream *stream)
{
    stream->detached = false;
    stream->watching = 0;
    /* The kernel may have no room to watch another socket. */
    stream->is_polled = uv_poll_init(worker_loop(), &stream->poll, stream->fd) == 0;
    stream_watch(stream);
    task_init(&stream->flush, on_attached);
    worker_defer(&stream->flush);
}

void stream_open(struct stream *stream, int fd, bool connecting, const struct stream_events *events)
{
    *stream = (struct stream){.events = events, .fd = fd, .blocked = connecting};
    stream_attach(stream);
    stream->flush.run = on_opened;
}

static void on_released(uv_handle_t *handle)
{
    struct stream *stream = CONTAINER_OF(handle, struct stream, poll);
    if (stream->fd < 0) {
        buffer_free(&stream->in);
        buffer_free(&stream->out);
        tls_release(stream->tls);
        stream->tls = NULL;
    }
    stream->events->released(stream);
}

static void on_released_unpolled(struct task *task)
{
    on_released((uv_handle_t *)&CONTAINER_OF(task, struct stream, flush)->poll);
}

void stream_detach(struct stream *stream)
{
    stream->detached = true;
    list_remove(&stream->flush.link);
    if (stream->is_polled) {
        uv_close((uv_handle_t *)&stream->poll, on_released);
    } else {
        stream->flush.run = on_released_unpolled;
        worker_defer(&stream->flush);
    }
}

static void close_now(struct stream *stream)
{
    stream_detach(stream);
    close(stream->fd);
    stream->fd = -1;
}

/* The last output of a closed stream. */
struct lingering {
    struct stream stream;
    struct alarm deadline;
};

static void lingering_done(struct stream *stream)
{
    alarm_clear(&CONTAINER_OF(stream, struct lingering, stream)->deadline);
    close_now(stream);
}

static void lingering_expired(struct alarm *alarm)
{
    lingering_done(&CONTAINER_OF(alarm, struct lingering, deadline)->stream);
}

static void lingering_released(struct stream *stream)
{
    free(CONTAINER_OF(stream, struct lingering, stream));
}

static void linger(struct stream *stream)
{
    static const struct stream_events events = {.drained = lingering_done, .released = lingering_released};
    struct lingering *lingering = xmalloc(sizeof *lingering);
    stream_detach(stream);
    stream_open(&lingering->stream, stream->fd, true, &events);
    lingering->stream.input_ended = true;
    stream_watch(&lingering->stream);
    lingering->stream.out = stream->out;
    stream->out = (struct buffer){0};
    stream->fd = -1;
    alarm_init(&lingering->deadline, lingering_expired);
    alarm_set(&lingering->deadline, worker_now() + SECONDS(LINGER_SECONDS));
}

void stream_close(struct stream *stream)
{
    if (stream->through_tls)
        tls_finish(stream);
    flush(stream);
    if (stream->blocked)
        linger(stream);
    else
        close_now(stream);
}
