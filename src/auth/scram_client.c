/* The side of SCRAM that logs in to a server. */
#include "primitives.h"
#include "scram_fixed.h"
#include "scram_text.h"
#include "scram_transcript.h"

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
    struct buffer nonce = scram_random_nonce();
    scram_client_start_with(client, binding, "", buffer_bytes(&nonce), out);
    buffer_free(&nonce);
}

enum scram_result scram_client_read_challenge(struct scram_client *client, struct bytes message)
{
    struct scram_transcript *transcript = &client->transcript;
    if (!transcript_begin_step(transcript, client->error, 1) || !scram_well_formed(message))
        return scram_fail(&client->error, SCRAM_MALFORMED, MALFORMED_MESSAGE);
    if (scram_has_attribute(message, 'm'))
        return scram_fail(&client->error, SCRAM_UNSUPPORTED, MANDATORY_EXTENSION);

    struct bytes rest = message, nonce, salt, iterations;
    if (!scram_take_attribute(&rest, 'r', &nonce) || !scram_take_attribute(&rest, 's', &salt) ||
        !scram_take_attribute(&rest, 'i', &iterations) || !scram_only_extensions(rest) ||
        !scram_nonce_valid(nonce) || !scram_read_salt(salt, iterations, &client->salt))
        return scram_fail(&client->error, SCRAM_MALFORMED, MALFORMED_MESSAGE);
    struct bytes our_nonce = buffer_bytes(&transcript->nonce);
    if (!bytes_equal(bytes_first(nonce, our_nonce.size), our_nonce))
        return scram_fail(&client->error, SCRAM_MALFORMED, NONCE_MISMATCH);
    if (client->salt.iterations > SCRAM_MAX_ITERATIONS)
        return scram_fail(&client->error, SCRAM_UNSUPPORTED, "server asked for too many SCRAM iterations");

    buffer_append_bytes(&transcript->nonce, bytes_after(nonce, our_nonce.size));
    transcript_add(transcript, message);
    return SCRAM_OK;
}

enum scram_result scram_client_prove(struct scram_client *client, const struct scram_keys *keys,
                                     struct buffer *out)
{
    struct scram_transcript *transcript = &client->transcript;
    if (!transcript_begin_step(transcript, client->error, 2))
        return scram_fail(&client->error, SCRAM_MALFORMED, MALFORMED_MESSAGE);
    if (!keys->has_client_key)
        return scram_fail(&client->error, SCRAM_REFUSED,
                          "a stored SCRAM secret cannot log in until a client has proved its password");
    if (!scram_salt_equal(&keys->salt, &client->salt))
        return scram_fail(
            &client->error, SCRAM_REFUSED,
            "the server's SCRAM secret has another salt or iteration count than the stored one");

    size_t start = buffer_size(out);
    buffer_printf(out, "c=%s,r=%s", buffer_string(&transcript->binding), buffer_string(&transcript->nonce));
    transcript_add_sent(transcript, out, start);

    uint8_t proof[SCRAM_KEY_SIZE];
    transcript_mask(keys, transcript, keys->client_key, proof);
    buffer_printf(out, ",p=");
    base64_append(out, proof, sizeof proof);
    crypto_hmac(keys->server_key, buffer_bytes(&transcript->text), client->server_signature);
    return SCRAM_OK;
}

enum scram_result scram_client_finish(struct scram_client *client, struct bytes message)
{
    if (!transcript_begin_step(&client->transcript, client->error, 3) || !scram_well_formed(message))
        return scram_fail(&client->error, SCRAM_MALFORMED, MALFORMED_MESSAGE);
    if (scram_has_attribute(message, 'e'))
        return scram_fail(&client->error, SCRAM_REFUSED, "server refused the SCRAM proof");

    struct bytes text;
    uint8_t signature[SCRAM_KEY_SIZE];
    if (!scram_take_attribute(&message, 'v', &text) || !scram_read_key(text, signature) ||
        !scram_only_extensions(message))
        return scram_fail(&client->error, SCRAM_MALFORMED, MALFORMED_MESSAGE);
    if (!crypto_equal(signature, client->server_signature, sizeof signature))
        return scram_fail(&client->error, SCRAM_REFUSED, "invalid server signature");
    return SCRAM_OK;
}

void scram_client_free(struct scram_client *client)
{
    transcript_free(&client->transcript);
    explicit_bzero(client, sizeof *client);
}
