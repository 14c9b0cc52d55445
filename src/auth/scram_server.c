/* The side of SCRAM that checks a client. */
#include "primitives.h"
#include "scram_fixed.h"
#include "scram_text.h"
#include "scram_transcript.h"

enum {
    PROOF_SUFFIX_SIZE = sizeof ",p=" - 1 + BASE64_SIZE(SCRAM_KEY_SIZE)
};

static enum scram_result check_flag(const char **error, struct bytes flag, struct scram_binding binding)
{
    bool requested = scram_has_attribute(flag, 'p');
    bool saw_no_offer = bytes_equal(flag, bytes_of("y"));
    if (!requested && !saw_no_offer && !bytes_equal(flag, bytes_of("n")))
        return scram_fail(error, SCRAM_MALFORMED, MALFORMED_MESSAGE);
    if (requested != binding.used)
        return scram_fail(error, SCRAM_MALFORMED,
                          "SCRAM channel binding flag does not suit the selected mechanism");
    if (requested && (binding.data.size == 0 || !bytes_equal(flag, bytes_of(BINDING_FLAG))))
        return scram_fail(error, SCRAM_MALFORMED, "unsupported SCRAM channel-binding type");
    if (saw_no_offer && binding.data.size > 0)
        return scram_fail(error, SCRAM_INTERCEPTED, "SCRAM channel binding negotiation error");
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
        return scram_fail(&server->error, SCRAM_UNSUPPORTED, "SCRAM authorization identity is not supported");
    if (identity.size > 0)
        return scram_fail(&server->error, SCRAM_MALFORMED, MALFORMED_MESSAGE);
    if (scram_has_attribute(*message, 'm'))
        return scram_fail(&server->error, SCRAM_UNSUPPORTED, MANDATORY_EXTENSION);
    server->bound = binding.used;
    transcript_bind(&server->transcript, flag, binding);
    return SCRAM_OK;
}

enum scram_result scram_server_start_with(struct scram_server *server, const struct scram_keys *keys,
                                          struct scram_binding binding, struct bytes nonce,
                                          struct bytes message, struct buffer *out)
{
    struct scram_transcript *transcript = &server->transcript;
    if (!transcript_begin_step(transcript, server->error, 0) || !scram_well_formed(message))
        return scram_fail(&server->error, SCRAM_MALFORMED, MALFORMED_MESSAGE);
    enum scram_result result = read_header(server, binding, &message);
    if (result != SCRAM_OK)
        return result;

    /* The name in the startup message is the one that counts. */
    struct bytes rest = message, ignored_name, client_nonce;
    if (!scram_take_attribute(&rest, 'n', &ignored_name) ||
        !scram_take_attribute(&rest, 'r', &client_nonce) || !scram_nonce_valid(client_nonce) ||
        !scram_only_extensions(rest))
        return scram_fail(&server->error, SCRAM_MALFORMED, MALFORMED_MESSAGE);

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
    struct buffer nonce = scram_random_nonce();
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
    transcript_mask(&server->keys, &server->transcript, proof, client_key);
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
    if (!transcript_begin_step(transcript, server->error, 1) || !scram_well_formed(message) ||
        !take_proof(&message, proof))
        return scram_fail(&server->error, SCRAM_MALFORMED, MALFORMED_MESSAGE);

    struct bytes rest = message, binding, nonce;
    if (!scram_take_attribute(&rest, 'c', &binding) || !scram_take_attribute(&rest, 'r', &nonce) ||
        !scram_only_extensions(rest))
        return scram_fail(&server->error, SCRAM_MALFORMED, MALFORMED_MESSAGE);
    if (!bytes_equal(binding, buffer_bytes(&transcript->binding)))
        return scram_fail(&server->error, server->bound ? SCRAM_INTERCEPTED : SCRAM_MALFORMED,
                          "SCRAM channel binding check failed");
    if (!bytes_equal(nonce, buffer_bytes(&transcript->nonce)))
        return scram_fail(&server->error, SCRAM_MALFORMED, NONCE_MISMATCH);

    transcript_add(transcript, message);
    if (!recover_client_key(server, proof))
        return scram_fail(&server->error, SCRAM_REFUSED, "password does not match");

    uint8_t signature[SCRAM_KEY_SIZE];
    crypto_hmac(server->keys.server_key, buffer_bytes(&transcript->text), signature);
    buffer_printf(out, "v=");
    base64_append(out, signature, sizeof signature);
    return SCRAM_OK;
}

void scram_server_free(struct scram_server *server)
{
    transcript_free(&server->transcript);
    explicit_bzero(server, sizeof *server);
}
