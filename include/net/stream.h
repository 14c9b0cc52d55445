/* A connected socket with its unread input and unwritten output. It belongs to one worker at a time. */
#pragma once

#include "net/worker.h"
#include "util/buffer.h"

struct stream;
struct tls;

struct stream_events {
    void (*input)(struct stream *stream);
    /* Nothing more will be read. `error` is an errno value, or 0 for an orderly end. */
    void (*ended)(struct stream *stream, int error);
    /* Output that had to wait has gone. A new outgoing connection also reports this once established. */
    void (*drained)(struct stream *stream);
    /* Optional: the peer has stopped sending while input was paused. */
    void (*hung_up)(struct stream *stream);
    /* libuv has let go after stream_close or stream_detach; `fd` is -1 after the former. */
    void (*released)(struct stream *stream);
};

struct stream {
    uv_poll_t poll;
    const struct stream_events *events;
    struct buffer in;  /* during the input event it may be a view of the worker's read buffer */
    struct buffer out; /* like `in`, always plaintext */
    struct task flush;
    struct tls *tls;
    int fd;
    uint8_t watching;
    bool is_polled : 1; /* if not, it is about to end */
    bool paused : 1;
    bool blocked : 1; /* the kernel takes no more output for now */
    bool hung_up : 1;
    bool input_ended : 1;
    bool output_failed : 1;
    bool detached : 1;
    bool through_tls : 1;   /* from the first step towards TLS until stream_close */
    bool input_waits : 1;   /* for a step of the handshake */
    bool reads_secrets : 1; /* set by its owner: no copy of the input outlasts its use */
};

/* Takes over a non-blocking socket. With `connecting`, nothing is written until it is established. */
void stream_open(struct stream *stream, int fd, bool connecting, const struct stream_events *events);
/* Output that the peer has yet to take gets a few more seconds, detached from the stream. */
void stream_close(struct stream *stream);
/* Leaves this worker; after the released event, another may call stream_attach. */
void stream_detach(struct stream *stream);
void stream_attach(struct stream *stream);

static inline struct bytes stream_input(const struct stream *stream)
{
    return buffer_bytes(&stream->in);
}

void stream_consume(struct stream *stream, size_t size);
void stream_pause(struct stream *stream, bool paused);

/* The buffer to append output to. It is flushed at the end of the turn. */
static inline struct buffer *stream_output(struct stream *stream)
{
    if (!stream->detached)
        worker_defer_flush(&stream->flush);
    return &stream->out;
}

/* Like appending, but a large piece goes to the kernel at once instead of being copied. */
void stream_write(struct stream *stream, struct bytes bytes);

/* The peer is not keeping up: produce no more until the drained event. */
static inline bool stream_congested(const struct stream *stream)
{
    return stream->blocked && buffer_size(&stream->out) >= 64 * 1024;
}
