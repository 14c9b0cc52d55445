/* An OpenSSL connection that takes bytes and gives bytes. It may be used by any one thread at a time. */
#pragma once

#include <openssl/ssl.h>

#include "util/buffer.h"

struct tls_channel {
    SSL *ssl;
    struct bytes unread;    /* during a call: records from the peer */
    struct buffer *records; /* during a call: where those for the peer go */
    char *failure;          /* once set, nothing more can be read or written */
    bool peer_closed;
};

/* Why this thread's last call of OpenSSL failed. Empties its error queue. */
const char *tls_take_error(void);

/* Starts the accepting side or, with a `host`, the connecting one. The channel must not move afterwards. */
void channel_open(struct tls_channel *channel, SSL_CTX *context, const char *host);
void channel_free(struct tls_channel *channel);
/* The first failure is the one that is kept. */
void channel_fail(struct tls_channel *channel, const char *failure);

/* Consumes no more `input` than the handshake needs. Returns whether it is complete. */
bool channel_shake_hands(struct tls_channel *channel, struct buffer *input, struct buffer *records);
/* Whether what is left of the handshake needs no public-key operation. */
bool channel_is_nearly_established(const struct tls_channel *channel);

/* Takes all the input and holds back only a partial record. The result lasts until this thread's next call.
 */
struct bytes channel_decrypt(struct tls_channel *channel, struct bytes input, struct buffer *records);
/* Whether OpenSSL overwrites its own copy of what it decrypts. */
void channel_set_wiping(struct tls_channel *channel, bool wipes);
void channel_encrypt(struct tls_channel *channel, struct bytes plain, struct buffer *records);
void channel_say_goodbye(struct tls_channel *channel, struct buffer *records);

/* The version, cipher and key exchange of an established one. */
void channel_describe(const struct tls_channel *channel, char *text, size_t size);
