/* What stream.c and tls_stream.c need of each other. */
#pragma once

#include "net/stream.h"

/* Brings the poll handle in line with the stream's flags. */
void stream_watch(struct stream *stream);
/* Raises the input event. The bytes must stay as they are until it returns. */
void stream_deliver(struct stream *stream, struct bytes bytes);
/* Raises the ended event. */
void stream_end(struct stream *stream, int error);

/* These are for a stream that is `through_tls`. */

bool tls_is_negotiating(const struct stream *stream);
/* The socket is readable. False if it must not be read now. */
bool tls_may_receive(struct stream *stream);
/* Takes the result of recv, with -1 turned into a negated errno value. */
void tls_received(struct stream *stream, const char *data, ssize_t size);
/* What is ready for the socket. */
struct buffer *tls_records(struct stream *stream);
/* Moves `out` and then `more` into the records, as far as there is room. Returns what is left of `more`. */
struct bytes tls_encrypt_output(struct stream *stream, struct bytes more);
/* Leaves the last records in `out`, for the stream to close like any other. */
void tls_finish(struct stream *stream);
/* Once the stream is closed. NULL is allowed. */
void tls_release(struct tls *tls);
