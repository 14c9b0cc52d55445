/* The few OpenSSL calls that logins need, with each algorithm looked up once per process. */
#include "auth/crypto.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <stdlib.h>

#include "primitives.h"
#include "util/log.h"

static struct algorithms {
    EVP_MD *sha256;
    EVP_MD *md5;       /* NULL in FIPS mode */
    EVP_MAC_CTX *hmac; /* only ever copied: naming the digest afresh would look it up again */
} fetched;

/* These calls fail only without memory or with a broken OpenSSL installation. */
static void require(bool succeeded)
{
    if (!succeeded) {
        log_write(LEVEL_FATAL, "OpenSSL could not compute SHA-256");
        _Exit(EXIT_FAILURE);
    }
}

static void fetch_algorithms(void)
{
    static const uint8_t placeholder_key[SHA256_SIZE];
    OSSL_PARAM digest[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 0),
                           OSSL_PARAM_construct_end()};
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    require(hmac != NULL);
    fetched.hmac = EVP_MAC_CTX_new(hmac);
    EVP_MAC_free(hmac);
    fetched.sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
    fetched.md5 = EVP_MD_fetch(NULL, "MD5", NULL);
    require(fetched.sha256 && fetched.hmac &&
            EVP_MAC_init(fetched.hmac, placeholder_key, sizeof placeholder_key, digest));
}

static const struct algorithms *algorithms(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fetch_algorithms);
    return &fetched;
}

void crypto_sha256(const void *data, size_t size, uint8_t digest[SHA256_SIZE])
{
    require(EVP_Digest(data, size, digest, NULL, algorithms()->sha256, NULL));
}

static bool digest_pair(const EVP_MD *algorithm, struct bytes first, struct bytes second, uint8_t *digest)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool done = context && algorithm && EVP_DigestInit_ex(context, algorithm, NULL) &&
                EVP_DigestUpdate(context, first.data, first.size) &&
                EVP_DigestUpdate(context, second.data, second.size) &&
                EVP_DigestFinal_ex(context, digest, NULL);
    EVP_MD_CTX_free(context);
    return done;
}

void crypto_sha256_pair(struct bytes first, struct bytes second, uint8_t digest[SHA256_SIZE])
{
    require(digest_pair(algorithms()->sha256, first, second, digest));
}

void crypto_hmac(const uint8_t key[SHA256_SIZE], struct bytes message, uint8_t mac[SHA256_SIZE])
{
    EVP_MAC_CTX *context = EVP_MAC_CTX_dup(algorithms()->hmac);
    size_t size = 0;
    require(context && EVP_MAC_init(context, key, SHA256_SIZE, NULL) &&
            EVP_MAC_update(context, (const uint8_t *)message.data, message.size) &&
            EVP_MAC_final(context, mac, &size, SHA256_SIZE));
    EVP_MAC_CTX_free(context);
}

void crypto_pbkdf2(const char *password, struct bytes salt, uint32_t iterations, uint8_t key[SHA256_SIZE])
{
    require(PKCS5_PBKDF2_HMAC(password, (int)strlen(password), (const uint8_t *)salt.data, (int)salt.size,
                              (int)iterations, algorithms()->sha256, SHA256_SIZE, key));
}

bool crypto_md5_hex(struct bytes first, struct bytes second, char hex[MD5_HEX_SIZE])
{
    static const char digits[] = "0123456789abcdef";
    uint8_t digest[MD5_HEX_SIZE / 2];
    bool done = digest_pair(algorithms()->md5, first, second, digest);
    for (size_t i = 0; done && i < sizeof digest; i++) {
        hex[2 * i] = digits[digest[i] >> 4];
        hex[2 * i + 1] = digits[digest[i] & 0xf];
    }
    explicit_bzero(digest, sizeof digest);
    return done;
}

bool crypto_equal(const void *a, const void *b, size_t size)
{
    return CRYPTO_memcmp(a, b, size) == 0;
}

bool crypto_texts_equal(const char *a, const char *b)
{
    uint8_t digests[2][SHA256_SIZE];
    crypto_sha256(a, strlen(a), digests[0]);
    crypto_sha256(b, strlen(b), digests[1]);
    bool equal = crypto_equal(digests[0], digests[1], SHA256_SIZE);
    explicit_bzero(digests, sizeof digests);
    return equal;
}
