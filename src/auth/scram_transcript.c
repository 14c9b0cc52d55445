#include "scram_transcript.h"

#include "primitives.h"
#include "util/random.h"

enum {
    NONCE_RANDOM_SIZE = 18 /* as PostgreSQL's */
};

struct buffer scram_random_nonce(void)
{
    uint8_t random[NONCE_RANDOM_SIZE];
    random_bytes(random, sizeof random);
    struct buffer nonce = {0};
    base64_append(&nonce, random, sizeof random);
    return nonce;
}

void transcript_add(struct scram_transcript *transcript, struct bytes message)
{
    if (buffer_size(&transcript->text) > 0)
        buffer_printf(&transcript->text, ",");
    buffer_append_bytes(&transcript->text, message);
}

void transcript_add_sent(struct scram_transcript *transcript, const struct buffer *out, size_t start)
{
    transcript_add(transcript, bytes_after(buffer_bytes(out), start));
}

void transcript_free(struct scram_transcript *transcript)
{
    buffer_free(&transcript->text);
    buffer_free(&transcript->nonce);
    buffer_free(&transcript->binding);
}

/* The client's final message repeats its header under the proof, followed by what it is bound to. */
void transcript_bind(struct scram_transcript *transcript, struct bytes flag, struct scram_binding binding)
{
    struct buffer input = {0};
    buffer_append_bytes(&input, flag);
    buffer_printf(&input, ",,");
    if (binding.used)
        buffer_append_bytes(&input, binding.data);
    struct bytes bytes = buffer_bytes(&input);
    base64_append(&transcript->binding, (const uint8_t *)bytes.data, bytes.size);
    buffer_free(&input);
}

bool transcript_begin_step(struct scram_transcript *transcript, const char *error, unsigned step)
{
    return error == NULL && transcript->steps_done++ == step;
}

bool scram_well_formed(struct bytes message)
{
    return message.size > 0 && message.size <= SCRAM_MAX_MESSAGE_SIZE &&
           memchr(message.data, '\0', message.size) == NULL && message.data[message.size - 1] != ',';
}

void transcript_mask(const struct scram_keys *keys, const struct scram_transcript *transcript,
                     const uint8_t in[SCRAM_KEY_SIZE], uint8_t out[SCRAM_KEY_SIZE])
{
    crypto_hmac(keys->stored_key, buffer_bytes(&transcript->text), out);
    for (size_t i = 0; i < SCRAM_KEY_SIZE; i++)
        out[i] ^= in[i];
}
