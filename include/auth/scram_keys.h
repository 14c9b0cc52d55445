/* The keys of SCRAM-SHA-256 (RFC 5802, RFC 7677). Callable from any thread. */
#pragma once

#include <stdint.h>

#include "util/bytes.h"

enum {
    SCRAM_KEY_SIZE = 32,
    /* PostgreSQL makes salts of 16 bytes. */
    SCRAM_MAX_SALT_SIZE = 128,
    /* PostgreSQL's default is 4096. The limit keeps one derivation under about a second. */
    SCRAM_MAX_ITERATIONS = 2000000,
};

/* With the password, this determines the keys. */
struct scram_salt {
    uint32_t iterations;
    uint32_t size;
    uint8_t data[SCRAM_MAX_SALT_SIZE];
};

/* Plain data: copy it freely, and wipe each copy. */
struct scram_keys {
    struct scram_salt salt;
    /* A stored secret lacks the client key, so it can check a login but cannot make one. */
    bool has_client_key;
    uint8_t client_key[SCRAM_KEY_SIZE];
    uint8_t stored_key[SCRAM_KEY_SIZE];
    uint8_t server_key[SCRAM_KEY_SIZE];
};

/* SASLprep and PBKDF2. Slow by design: keep it off the workers, and keep the result. */
void scram_keys_derive(struct scram_keys *keys, const char *password, const struct scram_salt *salt);
void scram_keys_wipe(struct scram_keys *keys);
bool scram_salt_equal(const struct scram_salt *a, const struct scram_salt *b);
