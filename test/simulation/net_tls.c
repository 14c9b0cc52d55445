/* The simulated network has no TLS: servers decline it, and clients never ask. */
#include "net.h"
#include "net/tls.h"

void stream_accept_tls(struct stream *stream, bool direct)
{
    world_fail("TLS is not simulated");
}

void stream_request_tls(struct stream *stream, const char *host)
{
}

bool stream_is_encrypted(const struct stream *stream)
{
    return false;
}

const char *stream_tls_failure(const struct stream *stream)
{
    return NULL;
}

const char *stream_tls_describe(const struct stream *stream, char text[TLS_TEXT_SIZE])
{
    text[0] = '\0';
    return text;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the real one writes there. */
struct bytes stream_tls_binding(const struct stream *stream, char space[TLS_MAX_BINDING_SIZE])
{
    return (struct bytes){space, 0};
}

bool stream_tls_peer_has_name(const struct stream *stream, bool (*accepts)(void *context, const char *name),
                              void *context)
{
    return false;
}
