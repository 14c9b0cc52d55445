#include "auth/scram.h"

#include "primitives.h"
#include "scram_fixed.h"
#include "scram_text.h"
#include "util/random.h"

#define BINDING_FLAG "p=tls-server-end-point"

#define MALFORMED_MESSAGE "malformed SCRAM message"
#define MANDATORY_EXTENSION "SCRAM message requires an unsupported extension"
#define NONCE_MISMATCH "SCRAM nonce does not match"

enum {
    NONCE_RANDOM_SIZE = 18, /* as PostgreSQL's */
    PROOF_SUFFIX_SIZE = sizeof ",p=" - 1 + BASE64_SIZE(SCRAM_KEY_SIZE),
};

static struct buffer random_nonce(void)
{
    uint8_t random[NONCE_RANDOM_SIZE];
    random_bytes(random, sizeof random);
    struct buffer nonce = {0};
    base64_append(&nonce, random, sizeof random);
    return nonce;
}

static void append_text(struct buffer *out, const char *text)
{
    buffer_append_bytes(out, bytes_of(text));
}

static void transcript_add(struct scram_transcript *transcript, struct bytes message)
{
    if (buffer_size(&transcript->text) > 0)
        append_text(&transcript->text, ",");
    buffer_append_bytes(&transcript->text, message);
}

/* Records the part of `out` that was appended after it held `start` bytes. */
static void transcript_add_sent(struct scram_transcript *transcript, const struct buffer *out, size_t start)
{
    transcript_add(transcript, bytes_after(buffer_bytes(out), start));
}

static void transcript_free(struct scram_transcript *transcript)
{
    buffer_free(&transcript->text);
    buffer_free(&transcript->nonce);
    buffer_free(&transcript->binding);
}

/* The client's final message repeats its header under the proof, followed by what it is bound to. */
static void transcript_bind(struct scram_transcript *transcript, struct bytes flag,
                            struct scram_binding binding)
{
    struct buffer input = {0};
    buffer_append_bytes(&input, flag);
    append_text(&input, ",,");
    if (binding.used)
        buffer_append_bytes(&input, binding.data);
    struct bytes bytes = buffer_bytes(&input);
    base64_append(&transcript->binding, (const uint8_t *)bytes.data, bytes.size);
    buffer_free(&input);
}

/* Each step runs once, in order, and none after a failure. */
static bool begin_step(struct scram_transcript *transcript, const char *error, unsigned step)
{
    return error == NULL && transcript->steps_done++ == step;
}

static bool well_formed(struct bytes message)
{
    return message.size > 0 && message.size <= SCRAM_MAX_MESSAGE_SIZE &&
           memchr(message.data, '\0', message.size) == NULL && message.data[message.size - 1] != ',';
}

static enum scram_result fail(const char **error, enum scram_result result, const char *text)
{
    *error = text;
    return result;
}

/* Turns the client key into the proof, and the proof back into the client key. */
static void mask_with_signature(const struct scram_keys *keys, const struct scram_transcript *transcript,
                                const uint8_t in[SCRAM_KEY_SIZE], uint8_t out[SCRAM_KEY_SIZE])
{
    crypto_hmac(keys->stored_key, buffer_bytes(&transcript->text), out);
    for (size_t i = 0; i < SCRAM_KEY_SIZE; i++)
        out[i] ^= in[i];
}

static enum scram_result check_flag(const char **error, struct bytes flag, struct scram_binding binding)
{
    bool requested = scram_has_attribute(flag, 'p');
    bool saw_no_offer = bytes_equal(flag, bytes_of("y"));
    if (!requested && !saw_no_offer && !bytes_equal(flag, bytes_of("n")))
        return fail(error, SCRAM_MALFORMED, MALFORMED_MESSAGE);
    if (requested != binding.used)
        return fail(error, SCRAM_MALFORMED,
                    "SCRAM channel binding flag does not suit the selected mechanism");
    if (requested && (binding.data.size == 0 || !bytes_equal(flag, bytes_of(BINDING_FLAG))))
        return fail(error, SCRAM_MALFORMED, "unsupported SCRAM channel-binding type");
    if (saw_no_offer && binding.data.size > 0)
        return fail(error, SCRAM_INTERCEPTED, "SCRAM channel binding negotiation error");
    return SCRAM_OK;
}

/* Removes the GS2 header from the client's first message. */
static enum scram_result read_header(struct scram_server *server, struct scram_binding binding,
                                     struct bytes *message)
{
    struct bytes flag = scram_take_field(message, ',');
    struct bytes identity = scram_take_field(message, ',');
    enum scram_result result = check_flag(&server->error, flag, binding);
    if (result != SCRAM_OK)
        return result;
    if (scram_has_attribute(identity, 'a'))
        return fail(&server->error, SCRAM_UNSUPPORTED, "SCRAM authorization identity is not supported");
    if (identity.size > 0)
        return fail(&server->error, SCRAM_MALFORMED, MALFORMED_MESSAGE);
    if (scram_has_attribute(*message, 'm'))
        return fail(&server->error, SCRAM_UNSUPPORTED, MANDATORY_EXTENSION);
    server->bound = binding.used;
    transcript_bind(&server->transcript, flag, binding);
    return SCRAM_OK;
}

enum scram_result scram_server_start_with(struct scram_server *server, const struct scram_keys *keys,
                                          struct scram_binding binding, struct bytes nonce,
                                          struct bytes message, struct buffer *out)
{
    struct scram_transcript *transcript = &server->transcript;
    if (!begin_step(transcript, server->error, 0) || !well_formed(message))
        return fail(&server->error, SCRAM_MALFORMED, MALFORMED_MESSAGE);
    enum scram_result result = read_header(server, binding, &message);
    if (result != SCRAM_OK)
        return result;

    /* The name in the startup message is the one that counts. */
    struct bytes rest = message, ignored_name, client_nonce;
    if (!scram_take_attribute(&rest, 'n', &ignored_name) ||
        !scram_take_attribute(&rest, 'r', &client_nonce) || !scram_nonce_valid(client_nonce) ||
        !scram_only_extensions(rest))
        return fail(&server->error, SCRAM_MALFORMED, MALFORMED_MESSAGE);

    server->keys = *keys;
    buffer_append_bytes(&transcript->nonce, client_nonce);
    buffer_append_bytes(&transcript->nonce, nonce);
    transcript_add(transcript, message);

    size_t start = buffer_size(out);
    buffer_printf(out, "r=%s,s=", buffer_string(&transcript->nonce));
    base64_append(out, keys->salt.data, keys->salt.size);
    buffer_printf(out, ",i=%u", keys->salt.iterations);
    transcript_add_sent(transcript, out, start);
    return SCRAM_OK;
}

enum scram_result scram_server_start(struct scram_server *server, const struct scram_keys *keys,
                                     struct scram_binding binding, struct bytes message, struct buffer *out)
{
    struct buffer nonce = random_nonce();
    enum scram_result result =
        scram_server_start_with(server, keys, binding, buffer_bytes(&nonce), message, out);
    buffer_free(&nonce);
    return result;
}

/* Removes the proof from the end of the client's final message. */
static bool take_proof(struct bytes *message, uint8_t proof[SCRAM_KEY_SIZE])
{
    if (message->size < PROOF_SUFFIX_SIZE)
        return false;
    struct bytes suffix = bytes_after(*message, message->size - PROOF_SUFFIX_SIZE);
    message->size -= PROOF_SUFFIX_SIZE;
    return memcmp(suffix.data, ",p=", 3) == 0 && scram_read_key(bytes_after(suffix, 3), proof);
}

static bool recover_client_key(struct scram_server *server, const uint8_t proof[SCRAM_KEY_SIZE])
{
    uint8_t client_key[SCRAM_KEY_SIZE], stored_key[SCRAM_KEY_SIZE];
    mask_with_signature(&server->keys, &server->transcript, proof, client_key);
    crypto_sha256(client_key, sizeof client_key, stored_key);
    bool proven = crypto_equal(stored_key, server->keys.stored_key, sizeof stored_key);
    if (proven) {
        memcpy(server->keys.client_key, client_key, sizeof client_key);
        server->keys.has_client_key = true;
    }
    explicit_bzero(client_key, sizeof client_key);
    explicit_bzero(stored_key, sizeof stored_key);
    return proven;
}

enum scram_result scram_server_finish(struct scram_server *server, struct bytes message, struct buffer *out)
{
    struct scram_transcript *transcript = &server->transcript;
    uint8_t proof[SCRAM_KEY_SIZE];
    if (!begin_step(transcript, server->error, 1) || !well_formed(message) || !take_proof(&message, proof))
        return fail(&server->error, SCRAM_MALFORMED, MALFORMED_MESSAGE);

    struct bytes rest = message, binding, nonce;
    if (!scram_take_attribute(&rest, 'c', &binding) || !scram_take_attribute(&rest, 'r', &nonce) ||
        !scram_only_extensions(rest))
        return fail(&server->error, SCRAM_MALFORMED, MALFORMED_MESSAGE);
    if (!bytes_equal(binding, buffer_bytes(&transcript->binding)))
        return fail(&server->error, server->bound ? SCRAM_INTERCEPTED : SCRAM_MALFORMED,
                    "SCRAM channel binding check failed");
    if (!bytes_equal(nonce, buffer_bytes(&transcript->nonce)))
        return fail(&server->error, SCRAM_MALFORMED, NONCE_MISMATCH);

    transcript_add(transcript, message);
    if (!recover_client_key(server, proof))
        return fail(&server->error, SCRAM_REFUSED, "password does not match");

    uint8_t signature[SCRAM_KEY_SIZE];
    crypto_hmac(server->keys.server_key, buffer_bytes(&transcript->text), signature);
    append_text(out, "v=");
    base64_append(out, signature, sizeof signature);
    return SCRAM_OK;
}

void scram_server_free(struct scram_server *server)
{
    transcript_free(&server->transcript);
    explicit_bzero(server, sizeof *server);
}

void scram_client_start_with(struct scram_client *client, struct scram_binding binding, const char *user,
                             struct bytes nonce, struct buffer *out)
{
    scram_client_free(client);
    struct scram_transcript *transcript = &client->transcript;
    transcript->steps_done = 1;
    buffer_append_bytes(&transcript->nonce, nonce);

    const char *flag = binding.used ? BINDING_FLAG : binding.data.size > 0 ? "y" : "n";
    transcript_bind(transcript, bytes_of(flag), binding);
    buffer_printf(out, "%s,,", flag);
    size_t start = buffer_size(out);
    buffer_printf(out, "n=%s,r=%s", user, buffer_string(&transcript->nonce));
    transcript_add_sent(transcript, out, start);
}

void scram_client_start(struct scram_client *client, struct scram_binding binding, struct buffer *out)
{
    /* PostgreSQL ignores this name, and an empty one needs no escaping. */
    struct buffer nonce = random_nonce();
    scram_client_start_with(client, binding, "", buffer_bytes(&nonce), out);
    buffer_free(&nonce);
}

enum scram_result scram_client_read_challenge(struct scram_client *client, struct bytes message)
{
    struct scram_transcript *transcript = &client->transcript;
    if (!begin_step(transcript, client->error, 1) || !well_formed(message))
        return fail(&client->error, SCRAM_MALFORMED, MALFORMED_MESSAGE);
    if (scram_has_attribute(message, 'm'))
        return fail(&client->error, SCRAM_UNSUPPORTED, MANDATORY_EXTENSION);

    struct bytes rest = message, nonce, salt, iterations;
    if (!scram_take_attribute(&rest, 'r', &nonce) || !scram_take_attribute(&rest, 's', &salt) ||
        !scram_take_attribute(&rest, 'i', &iterations) || !scram_only_extensions(rest) ||
        !scram_nonce_valid(nonce) || !scram_read_salt(salt, iterations, &client->salt))
        return fail(&client->error, SCRAM_MALFORMED, MALFORMED_MESSAGE);
    struct bytes our_nonce = buffer_bytes(&transcript->nonce);
    if (!bytes_equal(bytes_first(nonce, our_nonce.size), our_nonce))
        return fail(&client->error, SCRAM_MALFORMED, NONCE_MISMATCH);
    if (client->salt.iterations > SCRAM_MAX_ITERATIONS)
        return fail(&client->error, SCRAM_UNSUPPORTED, "server asked for too many SCRAM iterations");

    buffer_append_bytes(&transcript->nonce, bytes_after(nonce, our_nonce.size));
    transcript_add(transcript, message);
    return SCRAM_OK;
}

enum scram_result scram_client_prove(struct scram_client *client, const struct scram_keys *keys,
                                     struct buffer *out)
{
    struct scram_transcript *transcript = &client->transcript;
    if (!begin_step(transcript, client->error, 2))
        return fail(&client->error, SCRAM_MALFORMED, MALFORMED_MESSAGE);
    if (!keys->has_client_key)
        return fail(&client->error, SCRAM_REFUSED,
                    "a stored SCRAM secret cannot log in until a client has proved its password");
    if (!scram_salt_equal(&keys->salt, &client->salt))
        return fail(&client->error, SCRAM_REFUSED,
                    "the server's SCRAM secret has another salt or iteration count than the stored one");

    size_t start = buffer_size(out);
    buffer_printf(out, "c=%s,r=%s", buffer_string(&transcript->binding), buffer_string(&transcript->nonce));
    transcript_add_sent(transcript, out, start);

    uint8_t proof[SCRAM_KEY_SIZE];
    mask_with_signature(keys, transcript, keys->client_key, proof);
    append_text(out, ",p=");
    base64_append(out, proof, sizeof proof);
    crypto_hmac(keys->server_key, buffer_bytes(&transcript->text), client->server_signature);
    return SCRAM_OK;
}

enum scram_result scram_client_finish(struct scram_client *client, struct bytes message)
{
    if (!begin_step(&client->transcript, client->error, 3) || !well_formed(message))
        return fail(&client->error, SCRAM_MALFORMED, MALFORMED_MESSAGE);
    if (scram_has_attribute(message, 'e'))
        return fail(&client->error, SCRAM_REFUSED, "server refused the SCRAM proof");

    struct bytes text;
    uint8_t signature[SCRAM_KEY_SIZE];
    if (!scram_take_attribute(&message, 'v', &text) || !scram_read_key(text, signature) ||
        !scram_only_extensions(message))
        return fail(&client->error, SCRAM_MALFORMED, MALFORMED_MESSAGE);
    if (!crypto_equal(signature, client->server_signature, sizeof signature))
        return fail(&client->error, SCRAM_REFUSED, "invalid server signature");
    return SCRAM_OK;
}

void scram_client_free(struct scram_client *client)
{
    transcript_free(&client->transcript);
    explicit_bzero(client, sizeof *client);
}
