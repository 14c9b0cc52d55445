/* What the two sides of a SCRAM exchange have in common. */
#pragma once

#include "auth/scram.h"

#define BINDING_FLAG "p=tls-server-end-point"

#define MALFORMED_MESSAGE "malformed SCRAM message"
#define MANDATORY_EXTENSION "SCRAM message requires an unsupported extension"
#define NONCE_MISMATCH "SCRAM nonce does not match"

struct buffer scram_random_nonce(void);
bool scram_well_formed(struct bytes message);

static inline enum scram_result scram_fail(const char **error, enum scram_result result, const char *text)
{
    *error = text;
    return result;
}

/* Each step runs once, in order, and none after a failure. */
bool transcript_begin_step(struct scram_transcript *transcript, const char *error, unsigned step);
void transcript_add(struct scram_transcript *transcript, struct bytes message);
/* Records the part of `out` that was appended after it held `start` bytes. */
void transcript_add_sent(struct scram_transcript *transcript, const struct buffer *out, size_t start);
void transcript_bind(struct scram_transcript *transcript, struct bytes flag, struct scram_binding binding);
/* Turns the client key into the proof, and the proof back into the client key. */
void transcript_mask(const struct scram_keys *keys, const struct scram_transcript *transcript,
                     const uint8_t in[SCRAM_KEY_SIZE], uint8_t out[SCRAM_KEY_SIZE]);
void transcript_free(struct scram_transcript *transcript);
