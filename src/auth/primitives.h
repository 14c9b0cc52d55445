/* The hashes and encodings that only this module needs. */
#pragma once

#include "auth/crypto.h"
#include "util/buffer.h"

enum {
    MD5_HEX_SIZE = 32,
};

#define BASE64_SIZE(size) (((size) + 2) / 3 * 4)

void crypto_sha256(const void *data, size_t size, uint8_t digest[SHA256_SIZE]);
/* Of `first` followed by `second`. */
void crypto_sha256_pair(struct bytes first, struct bytes second, uint8_t digest[SHA256_SIZE]);
void crypto_pbkdf2(const char *password, struct bytes salt, uint32_t iterations, uint8_t key[SHA256_SIZE]);
/* Of `first` followed by `second`; writes no terminator. False if OpenSSL's policy forbids MD5. */
bool crypto_md5_hex(struct bytes first, struct bytes second, char hex[MD5_HEX_SIZE]);

void base64_append(struct buffer *out, const uint8_t *data, size_t size);
/* Returns the decoded size, or 0 if the text is empty, is not padded base64, or does not fit. */
size_t base64_decode(struct bytes text, uint8_t *out, size_t capacity);
