#include "auth/scram_keys.h"

#include "primitives.h"
#include "saslprep.h"

void scram_keys_derive(struct scram_keys *keys, const char *password, const struct scram_salt *salt)
{
    uint8_t salted[SCRAM_KEY_SIZE];
    char *prepared = saslprep(password);
    crypto_pbkdf2(prepared, (struct bytes){(const char *)salt->data, salt->size}, salt->iterations, salted);
    free_secret(prepared);

    keys->salt = *salt;
    keys->has_client_key = true;
    crypto_hmac(salted, bytes_of("Client Key"), keys->client_key);
    crypto_hmac(salted, bytes_of("Server Key"), keys->server_key);
    crypto_sha256(keys->client_key, SCRAM_KEY_SIZE, keys->stored_key);
    explicit_bzero(salted, sizeof salted);
}

void scram_keys_wipe(struct scram_keys *keys)
{
    explicit_bzero(keys, sizeof *keys);
}

bool scram_salt_equal(const struct scram_salt *a, const struct scram_salt *b)
{
    return a->iterations == b->iterations && a->size == b->size && memcmp(a->data, b->data, a->size) == 0;
}
