/* TLS on streams, under the client_tls_ and server_tls_ settings. OpenSSL reads and writes memory, not the
 * socket, so an encrypted stream keeps its one read and batched write per turn, and its owner sees only
 * plaintext. */
#pragma once

#include "config/config.h"
#include "net/stream.h"

enum {
    TLS_TEXT_SIZE = 96,
    TLS_MAX_BINDING_SIZE = 64,
};

/* The settings with their files read and checked. */
struct tls_setup;

/* Blocks on files. Returns NULL, and a problem for the caller to free, if a setting or file is unusable. */
struct tls_setup *tls_setup_load(const struct config_settings *settings, char **problem);
void tls_setup_free(struct tls_setup *setup);
/* Takes over the setup for new connections; the others keep theirs. The workers must be halted. */
void tls_install(struct tls_setup *setup);

/* Turns a client's stream to TLS. The output so far goes in the clear, and the unconsumed input is the start
 * of the handshake. `direct` means that no SSLRequest came first. The next input event has plaintext. */
void stream_accept_tls(struct stream *stream, bool direct);
/* For a TCP stream that was just opened as `connecting`: negotiates as server_tls_sslmode says. Output waits
 * for that, and so does the drained event. `host` is the name or address that was dialled. */
void stream_request_tls(struct stream *stream, const char *host);

bool stream_is_encrypted(const struct stream *stream);
/* During the ended event: why TLS or its negotiation failed, or NULL if something else did. */
const char *stream_tls_failure(const struct stream *stream);
/* As the console shows it; "" without TLS. Also for the control thread while the workers are halted. */
const char *stream_tls_describe(const struct stream *stream, char text[TLS_TEXT_SIZE]);
/* The tls-server-end-point data (RFC 5929), in `space`. Empty without TLS, or if the certificate has none. */
struct bytes stream_tls_binding(const struct stream *stream, char space[TLS_MAX_BINDING_SIZE]);
/* Whether the client showed a verified certificate with a common name or DNS name that `accepts` takes. */
bool stream_tls_peer_has_name(const struct stream *stream, bool (*accepts)(void *context, const char *name),
                              void *context);
