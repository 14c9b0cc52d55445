#include "tls_channel.h"

#include <openssl/err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "tls_names.h"

enum {
    /* Reading can provoke alerts, which a peer that takes no output could otherwise pile up without end. */
    MAX_UNSENT_WHILE_READING = 1024 * 1024,
    USUAL_RECORD_OVERHEAD = 32,
};

static BIO_METHOD *memory_method;

static int read_records(BIO *bio, char *space, size_t size, size_t *taken)
{
    struct tls_channel *channel = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    if (channel->unread.size == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    struct bytes part = bytes_first(channel->unread, size);
    memcpy(space, part.data, part.size);
    channel->unread = bytes_after(channel->unread, part.size);
    *taken = part.size;
    return 1;
}

static int write_records(BIO *bio, const char *data, size_t size, size_t *taken)
{
    buffer_append(((struct tls_channel *)BIO_get_data(bio))->records, data, size);
    *taken = size;
    return 1;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static void make_memory_method(void)
{
    memory_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "stream");
    if (memory_method != NULL) {
        BIO_meth_set_read_ex(memory_method, read_records);
        BIO_meth_set_write_ex(memory_method, write_records);
        BIO_meth_set_ctrl(memory_method, control);
    }
}

const char *tls_take_error(void)
{
    /* The earliest is the cause; the others only name the callers that gave up. */
    unsigned long error = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
    ERR_clear_error();
    return reason ? reason : "unknown error";
}

void channel_fail(struct tls_channel *channel, const char *failure)
{
    if (channel->failure == NULL)
        channel->failure = xstrdup(failure);
}

static void fail_as_reported(struct tls_channel *channel)
{
    const char *reason = tls_take_error();
    long verdict = SSL_get_verify_mode(channel->ssl) ? SSL_get_verify_result(channel->ssl) : X509_V_OK;
    channel->failure = verdict == X509_V_OK
                           ? xstrdup(reason)
                           : xasprintf("%s: %s", reason, X509_verify_cert_error_string(verdict));
}

void channel_open(struct tls_channel *channel, SSL_CTX *context, const char *host)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_memory_method);
    channel->ssl = SSL_new(context);
    BIO *bio = channel->ssl && memory_method ? BIO_new(memory_method) : NULL;
    if (bio == NULL) {
        channel_fail(channel, tls_take_error());
        return;
    }
    BIO_set_data(bio, channel);
    BIO_set_init(bio, 1);
    SSL_set_bio(channel->ssl, bio, bio);
    if (host == NULL) {
        SSL_set_accept_state(channel->ssl);
        return;
    }
    SSL_set_connect_state(channel->ssl);
    if (!host_is_address(host) && !SSL_set_tlsext_host_name(channel->ssl, host))
        channel_fail(channel, tls_take_error());
}

void channel_free(struct tls_channel *channel)
{
    SSL_free(channel->ssl);
    free(channel->failure);
}

/* Returns whether OpenSSL may be called. SSL_get_error needs the thread's error queue to have been empty. */
static bool prepare(struct tls_channel *channel, struct bytes input, struct buffer *records)
{
    if (ERR_peek_error() != 0)
        ERR_clear_error();
    channel->unread = input;
    channel->records = records;
    return channel->failure == NULL;
}

/* OpenSSL keeps both ephemeral keys for as long as the connection lasts. They are of no more use, one is a
 * secret, and on a NIST curve they take a fifth of its memory. Setting a key's type empties it. */
static void forget_key_exchange(SSL *ssl)
{
    EVP_PKEY *keys[2] = {0};
    SSL_get_tmp_key(ssl, &keys[0]);
    SSL_get_peer_tmp_key(ssl, &keys[1]);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (keys[i] != NULL)
            EVP_PKEY_set_type(keys[i], EVP_PKEY_EC);
        EVP_PKEY_free(keys[i]);
    }
}

bool channel_shake_hands(struct tls_channel *channel, struct buffer *input, struct buffer *records)
{
    if (!prepare(channel, buffer_bytes(input), records))
        return false;
    int result = SSL_do_handshake(channel->ssl);
    int error = SSL_get_error(channel->ssl, result);
    if (error == SSL_ERROR_ZERO_RETURN)
        channel_fail(channel, "the peer gave up the handshake");
    else if (error != SSL_ERROR_NONE && error != SSL_ERROR_WANT_READ)
        fail_as_reported(channel);
    buffer_consume(input, buffer_size(input) - channel->unread.size);
    if (result == 1)
        forget_key_exchange(channel->ssl);
    return result == 1;
}

bool channel_is_nearly_established(const struct tls_channel *channel)
{
    char first;
    if (channel->ssl == NULL || SSL_get_finished(channel->ssl, &first, sizeof first) == 0)
        return false;
    /* In TLS 1.3 a client's certificate comes after our Finished. */
    return !SSL_is_server(channel->ssl) || SSL_get_verify_mode(channel->ssl) == SSL_VERIFY_NONE;
}

struct bytes channel_decrypt(struct tls_channel *channel, struct bytes input, struct buffer *records)
{
    static _Thread_local struct buffer scratch;
    /* With room for the record that was partial too, no read leaves plaintext behind in OpenSSL. */
    size_t room = input.size + SSL3_RT_MAX_PLAIN_LENGTH, size = 0;
    char *plain = buffer_reserve(&scratch, room);
    prepare(channel, input, records);
    while (channel->unread.size > 0 && channel->failure == NULL && !channel->peer_closed) {
        size_t part;
        if (SSL_read_ex(channel->ssl, plain + size, room - size, &part)) {
            size += part;
            continue;
        }
        int error = SSL_get_error(channel->ssl, 0);
        if (error == SSL_ERROR_ZERO_RETURN)
            channel->peer_closed = true;
        else if (error != SSL_ERROR_WANT_READ)
            fail_as_reported(channel);
    }
    if (buffer_size(records) > MAX_UNSENT_WHILE_READING)
        channel_fail(channel, "the peer does not read the alerts that it provokes");
    return (struct bytes){plain, size};
}

void channel_set_wiping(struct tls_channel *channel, bool wipes)
{
    if (wipes)
        SSL_set_options(channel->ssl, SSL_OP_CLEANSE_PLAINTEXT);
    else
        SSL_clear_options(channel->ssl, SSL_OP_CLEANSE_PLAINTEXT);
}

void channel_encrypt(struct tls_channel *channel, struct bytes plain, struct buffer *records)
{
    if (plain.size == 0 || !prepare(channel, bytes_of(""), records))
        return;
    buffer_reserve(records, plain.size + (plain.size / SSL3_RT_MAX_PLAIN_LENGTH + 1) * USUAL_RECORD_OVERHEAD);
    size_t written;
    if (!SSL_write_ex(channel->ssl, plain.data, plain.size, &written))
        fail_as_reported(channel);
}

void channel_say_goodbye(struct tls_channel *channel, struct buffer *records)
{
    if (prepare(channel, bytes_of(""), records) && SSL_shutdown(channel->ssl) < 0)
        ERR_clear_error();
}

void channel_describe(const struct tls_channel *channel, char *text, size_t size)
{
    SSL *ssl = channel->ssl;
    const SSL_CIPHER *cipher = SSL_get_current_cipher(ssl);
    int exchange = SSL_CIPHER_get_kx_nid(cipher);
    int group =
        exchange == NID_kx_any || exchange == NID_kx_ecdhe ? (int)SSL_get_negotiated_group(ssl) : NID_undef;
    const char *label = "", *name = "";
    if (group != NID_undef && !(group & TLSEXT_nid_unknown)) {
        name = OBJ_nid2sn(group);
        bool finite_field = strncmp(name, "ffdhe", strlen("ffdhe")) == 0;
        label = finite_field ? "/DH=" : "/ECDH=";
        name += finite_field ? strlen("ffdhe") : 0;
    }
    snprintf(text, size, "%s/%s%s%s", SSL_get_version(ssl), SSL_CIPHER_get_name(cipher), label, name);
}
