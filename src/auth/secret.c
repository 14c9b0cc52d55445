#include "auth/secret.h"

#include <pthread.h>

#include "primitives.h"
#include "scram_text.h"
#include "util/random.h"

#define MD5_PREFIX "md5"
#define SCRAM_PREFIX "SCRAM-SHA-256$"

enum {
    MD5_PREFIX_SIZE = sizeof MD5_PREFIX - 1,
    MD5_SECRET_SIZE = MD5_PREFIX_SIZE + MD5_HEX_SIZE + 1,
    NAME_SALT_SIZE = 16, /* as PostgreSQL's */
};

static bool is_md5(const char *secret)
{
    return strlen(secret) == MD5_SECRET_SIZE - 1 && strncmp(secret, MD5_PREFIX, MD5_PREFIX_SIZE) == 0 &&
           strspn(secret + MD5_PREFIX_SIZE, "0123456789abcdef") == MD5_HEX_SIZE;
}

/* `keys` are complete only for SECRET_SCRAM. */
static enum secret_kind read_secret(const char *secret, struct scram_keys *keys)
{
    *keys = (struct scram_keys){0};
    if (secret == NULL || secret[0] == '\0')
        return SECRET_NONE;
    if (strncmp(secret, SCRAM_PREFIX, strlen(SCRAM_PREFIX)) != 0)
        return is_md5(secret) ? SECRET_MD5 : SECRET_PLAIN;

    struct bytes rest = bytes_of(secret + strlen(SCRAM_PREFIX));
    struct bytes iterations = scram_take_field(&rest, ':');
    struct bytes salt = scram_take_field(&rest, '$');
    struct bytes stored_key = scram_take_field(&rest, ':');
    if (!scram_read_key(stored_key, keys->stored_key) || !scram_read_key(rest, keys->server_key))
        return SECRET_PLAIN;
    /* With real keys but a salt that we cannot use, the text must not become the password. */
    return scram_read_salt(salt, iterations, &keys->salt) ? SECRET_SCRAM : SECRET_NONE;
}

enum secret_kind secret_kind(const char *secret)
{
    struct scram_keys keys;
    enum secret_kind kind = read_secret(secret, &keys);
    scram_keys_wipe(&keys);
    return kind;
}

/* Secrets and responses have the same form. */
static bool md5_text(struct bytes first, struct bytes second, char text[MD5_SECRET_SIZE])
{
    memcpy(text, MD5_PREFIX, MD5_PREFIX_SIZE);
    text[MD5_SECRET_SIZE - 1] = '\0';
    return crypto_md5_hex(first, second, text + MD5_PREFIX_SIZE);
}

static bool md5_matches_password(const char *secret, const char *user, const char *password)
{
    char hashed[MD5_SECRET_SIZE];
    bool matches = md5_text(bytes_of(password), bytes_of(user), hashed) && crypto_texts_equal(hashed, secret);
    explicit_bzero(hashed, sizeof hashed);
    return matches;
}

static bool scram_matches_password(const struct scram_keys *stored, const char *password,
                                   struct scram_keys *keys)
{
    struct scram_keys derived;
    scram_keys_derive(&derived, password, &stored->salt);
    bool matches = crypto_equal(derived.server_key, stored->server_key, SCRAM_KEY_SIZE);
    if (matches && keys != NULL)
        *keys = derived;
    scram_keys_wipe(&derived);
    return matches;
}

bool secret_matches_password(const char *secret, const char *user, const char *password,
                             struct scram_keys *keys)
{
    /* PostgreSQL refuses an empty password, even against the hash of one. */
    if (password[0] == '\0')
        return false;

    struct scram_keys stored;
    enum secret_kind kind = read_secret(secret, &stored);
    bool matches;
    if (kind == SECRET_SCRAM)
        matches = scram_matches_password(&stored, password, keys);
    else if (kind == SECRET_MD5)
        matches = md5_matches_password(secret, user, password);
    else /* an unknown user costs the same comparison */
        matches = crypto_texts_equal(kind == SECRET_PLAIN ? secret : "", password);
    scram_keys_wipe(&stored);
    return matches;
}

bool secret_md5_response(const char *secret, const char *user, const uint8_t salt[MD5_SALT_SIZE],
                         char response[MD5_RESPONSE_SIZE])
{
    /* Every kind costs both hashes, so that the time does not show whether the user exists. */
    enum secret_kind kind = secret_kind(secret);
    char hashed[MD5_SECRET_SIZE];
    bool done = md5_text(bytes_of(secret ? secret : ""), bytes_of(user), hashed) &&
                md5_text(bytes_of((kind == SECRET_MD5 ? secret : hashed) + MD5_PREFIX_SIZE),
                         (struct bytes){(const char *)salt, MD5_SALT_SIZE}, response);
    explicit_bzero(hashed, sizeof hashed);
    return done && (kind == SECRET_PLAIN || kind == SECRET_MD5);
}

bool secret_matches_md5_response(const char *secret, const char *user, const uint8_t salt[MD5_SALT_SIZE],
                                 const char *response)
{
    char expected[MD5_RESPONSE_SIZE] = "";
    bool usable = secret_md5_response(secret, user, salt, expected);
    bool equal = crypto_texts_equal(expected, response);
    explicit_bzero(expected, sizeof expected);
    return usable && equal;
}

static uint8_t name_salt_key[SHA256_SIZE];

static void choose_name_salt_key(void)
{
    random_bytes(name_salt_key, sizeof name_salt_key);
}

static struct scram_salt salt_for_name(const char *user, uint32_t iterations)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_name_salt_key);

    uint8_t mac[SHA256_SIZE];
    crypto_hmac(name_salt_key, bytes_of(user), mac);
    struct scram_salt salt = {.iterations = iterations, .size = NAME_SALT_SIZE};
    memcpy(salt.data, mac, NAME_SALT_SIZE);
    return salt;
}

void secret_scram_keys(const char *secret, const char *user, uint32_t iterations, struct scram_keys *keys)
{
    enum secret_kind kind = read_secret(secret, keys);
    if (kind == SECRET_SCRAM)
        return;

    struct scram_salt salt = salt_for_name(user, iterations);
    if (kind == SECRET_PLAIN)
        scram_keys_derive(keys, secret, &salt);
    else /* passing would take a client key whose SHA-256 is all zeroes */
        *keys = (struct scram_keys){.salt = salt};
}
