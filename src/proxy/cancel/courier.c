#include "courier.h"

#include <stdlib.h>

#include "net/socket.h"
#include "net/tls.h"
#include "wire/writer.h"

struct courier {
    struct stream stream;
    struct alarm timeout;
    const struct courier_events *events;
    void *context;
};

static struct courier *courier_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct courier, stream);
}

static void finish(struct courier *courier, enum delivery_result result)
{
    alarm_clear(&courier->timeout);
    buffer_free(&courier->stream.out);
    stream_close(&courier->stream);
    courier->events->done(courier->context, result);
}

static void on_timeout(struct alarm *alarm)
{
    finish(CONTAINER_OF(alarm, struct courier, timeout), TIMED_OUT);
}

/* A server closes the connection once it has signalled the backend. */
static void on_ended(struct stream *stream, int error)
{
    finish(courier_of(stream), error == 0 && stream_tls_failure(stream) == NULL ? DELIVERED : BROKEN_OFF);
}

static void on_input(struct stream *stream)
{
    stream_consume(stream, stream_input(stream).size);
}

static void on_drained(struct stream *stream)
{
    struct courier *courier = courier_of(stream);
    if (courier->events->connected != NULL)
        courier->events->connected(courier->context);
}

static void on_released(struct stream *stream)
{
    free(courier_of(stream));
}

bool courier_send(const struct endpoint *endpoint, const char *tls_host, struct bytes key,
                  const struct courier_events *events, void *context)
{
    int fd = socket_connect(endpoint, configured());
    if (fd >= 0)
        courier_send_on(fd, tls_host, key, events, context);
    return fd >= 0;
}

void courier_send_on(int fd, const char *tls_host, struct bytes key, const struct courier_events *events,
                     void *context)
{
    static const struct stream_events stream_events = {on_input, on_ended, on_drained, NULL, on_released};
    struct courier *courier = xmalloc(sizeof *courier);
    *courier = (struct courier){.events = events, .context = context};
    alarm_init(&courier->timeout, on_timeout);
    if (configured()->cancel_wait_timeout > 0)
        alarm_set(&courier->timeout, worker_now() + configured()->cancel_wait_timeout);

    stream_open(&courier->stream, fd, true, &stream_events);
    if (tls_host != NULL)
        stream_request_tls(&courier->stream, tls_host);
    struct buffer *out = stream_output(&courier->stream);
    size_t mark = message_begin(out, 0);
    put_u32(out, CANCEL_REQUEST_CODE);
    buffer_append_bytes(out, key);
    message_end(out, mark);
}
