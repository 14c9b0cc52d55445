/* The TLS of a stream: negotiating it, and passing the stream's bytes through it. */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "stream_io.h"
#include "tls_channel.h"
#include "tls_names.h"
#include "tls_setup.h"
#include "tls_threads.h"

/* The most that is encrypted ahead of the kernel. The rest stays in `out`, where it counts towards
 * congestion and can still be dropped. */
enum {
    ENCRYPT_AHEAD = 256 * 1024
};

enum phase {
    ASKING, /* for the server's answer to SSLRequest */
    SHAKING_HANDS,
    ESTABLISHED,
};

struct tls {
    struct stream *stream;
    struct buffer records;
    SSL_CTX *context;
    char *host; /* NULL for a client's stream */
    enum sslmode server_mode;
    enum phase phase;
    bool answered; /* some of our handshake has been made */
    bool stepping;
    _Atomic bool abandoned; /* any thread: the stream has no use for the step under way */

    /* While `stepping`, these belong to a handshake thread. */
    struct tls_job step;
    struct tls_channel channel;
    struct buffer step_input;
    struct buffer step_output;
    bool complete;
};

static const char ssl_request[] = {0, 0, 0, 8, 0x04, (char)0xd2, 0x16, 0x2f};

static void tls_free(struct tls *tls)
{
    channel_free(&tls->channel);
    SSL_CTX_free(tls->context);
    buffer_free(&tls->records);
    buffer_free(&tls->step_input);
    buffer_free(&tls->step_output);
    free(tls->host);
    free(tls);
}

void tls_release(struct tls *tls)
{
    if (tls != NULL && tls->stepping)
        tls->stream = NULL;
    else if (tls != NULL)
        tls_free(tls);
}

static void fail(struct tls *tls, const char *failure)
{
    channel_fail(&tls->channel, failure);
    stream_end(tls->stream, EPROTO);
}

static bool input_is_over(const struct tls *tls)
{
    return tls->channel.peer_closed || tls->channel.failure != NULL;
}

static void end_input(struct tls *tls)
{
    stream_end(tls->stream, tls->channel.failure ? EPROTO : 0);
}

static void decrypt_input(struct tls *tls, struct bytes input)
{
    struct stream *stream = tls->stream;
    channel_set_wiping(&tls->channel, stream->reads_secrets);
    struct bytes plain = channel_decrypt(&tls->channel, input, &tls->records);
    if (buffer_size(&tls->records) > 0)
        stream_output(stream);
    if (plain.size == 0) {
        if (input_is_over(tls))
            end_input(tls);
        return;
    }
    stream_deliver(stream, plain);
    /* The stream may now be paused, or on its way to another worker. This makes its socket report the end
     * when the time has come, even if the peer keeps the connection open. */
    if (input_is_over(tls) && stream->fd >= 0)
        shutdown(stream->fd, SHUT_RD);
}

/* Lets go the output and the drained event that have waited. */
static void announce_connection(struct stream *stream)
{
    stream_output(stream);
    if (!stream->blocked)
        stream->events->drained(stream);
}

static void check_server(struct tls *tls)
{
    X509 *certificate = SSL_get0_peer_certificate(tls->channel.ssl);
    /* An anonymous cipher gets past OpenSSL's verification. */
    if (tls->server_mode >= SSLMODE_VERIFY_CA && certificate == NULL)
        channel_fail(&tls->channel, "the server showed no certificate");
    else if (tls->server_mode == SSLMODE_VERIFY_FULL && !certificate_is_for_host(certificate, tls->host))
        tls->channel.failure = xasprintf("server certificate does not match host name \"%s\"", tls->host);
}

static void compute_step(struct tls_job *job)
{
    struct tls *tls = CONTAINER_OF(job, struct tls, step);
    if (tls->abandoned)
        return;
    if (tls->channel.ssl == NULL)
        channel_open(&tls->channel, tls->context, tls->host);
    tls->complete = channel_shake_hands(&tls->channel, &tls->step_input, &tls->step_output);
    if (tls->complete && tls->host != NULL)
        check_server(tls);
    else if (tls->complete && (SSL_CTX_get_verify_mode(tls->context) & SSL_VERIFY_FAIL_IF_NO_PEER_CERT) &&
             SSL_get0_peer_certificate(tls->channel.ssl) == NULL)
        channel_fail(&tls->channel, "the client showed no certificate");
}

static void establish(struct tls *tls)
{
    struct stream *stream = tls->stream;
    tls->phase = ESTABLISHED;
    if (tls->host != NULL)
        announce_connection(stream);
    if (!stream->detached)
        decrypt_input(tls, buffer_bytes(&tls->step_input));
    buffer_free(&tls->step_input);
}

static void conclude_step(struct task *task)
{
    struct tls *tls = CONTAINER_OF(task, struct tls, step.task);
    struct stream *stream = tls->stream;
    tls->stepping = false;
    if (stream == NULL) {
        tls_free(tls);
        return;
    }
    if (tls->abandoned)
        return;
    tls->answered |= buffer_size(&tls->step_output) > 0;
    buffer_append_bytes(&tls->records, buffer_bytes(&tls->step_output));
    buffer_free(&tls->step_output);
    stream_output(stream);
    stream->input_waits = false;
    if (tls->channel.failure != NULL)
        end_input(tls);
    else if (tls->complete)
        establish(tls);
    stream_watch(stream);
}

static void take_step(struct tls *tls)
{
    if (channel_is_nearly_established(&tls->channel)) {
        compute_step(&tls->step);
        conclude_step(&tls->step.task);
        return;
    }
    /* Established clients wait for connections to servers and for cancels. */
    tls->stepping = true;
    tls_job_submit(&tls->step, tls->host != NULL);
}

static void go_without_tls(struct tls *tls)
{
    struct stream *stream = tls->stream;
    stream->tls = NULL;
    stream->through_tls = false;
    tls_free(tls);
    announce_connection(stream);
}

/* The text of an error is not passed on, as anybody could have sent it. */
static void take_answer(struct tls *tls, struct bytes answer)
{
    char letter = answer.data[0];
    if (letter == 'E') {
        fail(tls, "server sent an error response during SSL exchange");
    } else if (letter != 'S' && letter != 'N') {
        fail(tls, "received invalid response to SSL negotiation");
    } else if (answer.size > 1) {
        fail(tls, "received unencrypted data after SSL response");
    } else if (letter == 'S') {
        tls->phase = SHAKING_HANDS;
        take_step(tls);
    } else if (tls->server_mode >= SSLMODE_REQUIRE) {
        fail(tls, "server refused SSL");
    } else {
        go_without_tls(tls);
    }
}

bool tls_is_negotiating(const struct stream *stream)
{
    return stream->tls->phase != ESTABLISHED;
}

/* Input seldom comes during a step, so the socket stays watched until some does. */
static void hold_input(struct tls *tls)
{
    char byte;
    /* When handshakes queue up, clients give up and come again. Their first attempts must cost nothing. */
    if (tls->host == NULL && !tls->answered && recv(tls->stream->fd, &byte, 1, MSG_PEEK) == 0) {
        tls->abandoned = true;
        stream_end(tls->stream, 0);
    } else {
        tls->stream->input_waits = true;
    }
}

bool tls_may_receive(struct stream *stream)
{
    struct tls *tls = stream->tls;
    if (tls->stepping)
        hold_input(tls);
    else if (input_is_over(tls))
        end_input(tls);
    else
        return true;
    return false;
}

void tls_received(struct stream *stream, const char *data, ssize_t size)
{
    struct tls *tls = stream->tls;
    if (size <= 0) {
        if (tls->phase == SHAKING_HANDS)
            channel_fail(&tls->channel, size < 0 ? strerror((int)-size) : "the peer closed the connection");
        stream_end(stream, (int)-size);
    } else if (tls->phase == ESTABLISHED) {
        decrypt_input(tls, (struct bytes){data, (size_t)size});
    } else if (tls->phase == ASKING) {
        take_answer(tls, (struct bytes){data, (size_t)size});
    } else {
        buffer_append(&tls->step_input, data, (size_t)size);
        take_step(tls);
    }
}

struct buffer *tls_records(struct stream *stream)
{
    return &stream->tls->records;
}

/* Returns how much it took. */
static size_t encrypt_some(struct tls *tls, struct bytes plain)
{
    size_t waiting = buffer_size(&tls->records);
    struct bytes part = bytes_first(plain, waiting < ENCRYPT_AHEAD ? ENCRYPT_AHEAD - waiting : 0);
    channel_encrypt(&tls->channel, part, &tls->records);
    return part.size;
}

struct bytes tls_encrypt_output(struct stream *stream, struct bytes more)
{
    struct tls *tls = stream->tls;
    if (tls->phase != ESTABLISHED)
        return more;
    buffer_consume(&stream->out, encrypt_some(tls, buffer_bytes(&stream->out)));
    return buffer_size(&stream->out) > 0 ? more : bytes_after(more, encrypt_some(tls, more));
}

void tls_finish(struct stream *stream)
{
    struct tls *tls = stream->tls;
    tls->abandoned = true;
    if (tls->phase == ASKING) {
        buffer_free(&tls->records);
    } else if (tls->phase == ESTABLISHED) {
        channel_encrypt(&tls->channel, buffer_bytes(&stream->out), &tls->records);
        channel_say_goodbye(&tls->channel, &tls->records);
    }
    buffer_free(&stream->out);
    stream->out = tls->records;
    tls->records = (struct buffer){0};
    stream->through_tls = false;
}

static struct tls *begin(struct stream *stream, SSL_CTX *context, enum phase phase)
{
    struct tls *tls = xmalloc(sizeof *tls);
    *tls = (struct tls){.stream = stream, .context = context, .phase = phase, .step.work = compute_step};
    if (context != NULL)
        SSL_CTX_up_ref(context);
    task_init(&tls->step.task, conclude_step);
    stream->tls = tls;
    stream->through_tls = true;
    return tls;
}

void stream_accept_tls(struct stream *stream, bool direct)
{
    struct tls *tls = begin(stream, tls_installed.for_clients, SHAKING_HANDS);
    tls->records = stream->out;
    stream->out = (struct buffer){0};
    buffer_append_bytes(&tls->step_input, stream_input(stream));
    stream_consume(stream, stream_input(stream).size);
    if (direct)
        take_step(tls);
}

void stream_request_tls(struct stream *stream, const char *host)
{
    if (tls_installed.for_servers == NULL)
        return;
    struct tls *tls = begin(stream, tls_installed.for_servers, ASKING);
    tls->host = xstrdup(host);
    tls->server_mode = tls_installed.server_mode;
    buffer_append(&tls->records, ssl_request, sizeof ssl_request);
}

bool stream_is_encrypted(const struct stream *stream)
{
    return stream->tls != NULL && stream->tls->phase == ESTABLISHED;
}

const char *stream_tls_failure(const struct stream *stream)
{
    return stream->tls != NULL && !stream->tls->stepping ? stream->tls->channel.failure : NULL;
}

const char *stream_tls_describe(const struct stream *stream, char text[TLS_TEXT_SIZE])
{
    if (!stream_is_encrypted(stream))
        return "";
    channel_describe(&stream->tls->channel, text, TLS_TEXT_SIZE);
    return text;
}

struct bytes stream_tls_binding(const struct stream *stream, char space[TLS_MAX_BINDING_SIZE])
{
    if (!stream_is_encrypted(stream))
        return bytes_of("");
    const SSL *ssl = stream->tls->channel.ssl;
    X509 *certificate = SSL_is_server(ssl) ? SSL_get_certificate(ssl) : SSL_get0_peer_certificate(ssl);
    return certificate ? certificate_binding(certificate, space) : bytes_of("");
}

bool stream_tls_peer_has_name(const struct stream *stream, bool (*accepts)(void *context, const char *name),
                              void *context)
{
    if (!stream_is_encrypted(stream))
        return false;
    const SSL *ssl = stream->tls->channel.ssl;
    X509 *certificate = SSL_get0_peer_certificate(ssl);
    return certificate != NULL && SSL_get_verify_result(ssl) == X509_V_OK &&
           certificate_has_name(certificate, accepts, context);
}
