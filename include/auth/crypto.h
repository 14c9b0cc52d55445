/* Keyed hashes and comparisons of secrets. Callable from any thread. */
#pragma once

#include <stdint.h>

#include "util/bytes.h"

enum {
    SHA256_SIZE = 32,
};

/* HMAC-SHA-256. */
void crypto_hmac(const uint8_t key[SHA256_SIZE], struct bytes message, uint8_t mac[SHA256_SIZE]);
/* The time taken does not show where they differ. */
bool crypto_equal(const void *a, const void *b, size_t size);
/* The time taken shows neither where the texts differ nor whether their lengths do. */
bool crypto_texts_equal(const char *a, const char *b);
