#include <stdlib.h>

#include "../seeded.h"
#include "../testing.h"
#include "auth/primitives.h"
#include "auth/saslprep.h"
#include "auth/secret.h"
#include "example.h"

static void kinds_follow_the_form(void **state)
{
    (void)state;
    static const struct {
        const char *secret;
        enum secret_kind kind;
    } cases[] = {
        {NULL, SECRET_NONE},
        {"", SECRET_NONE},
        {"pencil", SECRET_PLAIN},
        {"md5", SECRET_PLAIN},
        {EXAMPLE_MD5_SECRET, SECRET_MD5},
        {EXAMPLE_MD5_SECRET "0", SECRET_PLAIN},
        {"md50123456789ABCDEF0123456789ABCDEF", SECRET_PLAIN},
        {EXAMPLE_SCRAM_SECRET, SECRET_SCRAM},
        {EXAMPLE_SCRAM_SECRET ":", SECRET_PLAIN},
        {"SCRAM-SHA-256$", SECRET_PLAIN},
        {"SCRAM-SHA-256$4096:" EXAMPLE_SALT "$" EXAMPLE_STORED_KEY, SECRET_PLAIN},
        {"SCRAM-SHA-256$4096:" EXAMPLE_SALT "$" EXAMPLE_SALT ":" EXAMPLE_SERVER_KEY, SECRET_PLAIN},
        {"SCRAM-SHA-256$0:" EXAMPLE_SALT "$" EXAMPLE_KEYS, SECRET_NONE},
        {"SCRAM-SHA-256$4294967297:" EXAMPLE_SALT "$" EXAMPLE_KEYS, SECRET_NONE},
        {"SCRAM-SHA-256$4096:$" EXAMPLE_KEYS, SECRET_NONE},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(secret_kind(cases[i].secret), cases[i].kind);
}

static void only_the_password_matches_each_kind(void **state)
{
    (void)state;
    const char *secrets[] = {EXAMPLE_PASSWORD, EXAMPLE_MD5_SECRET, EXAMPLE_SCRAM_SECRET};
    const char *wrong[] = {"", "penci", "pencils", "Pencil", EXAMPLE_MD5_SECRET, EXAMPLE_SCRAM_SECRET};
    for (size_t i = 0; i < COUNT_OF(secrets); i++) {
        assert_true(secret_matches_password(secrets[i], EXAMPLE_USER, EXAMPLE_PASSWORD, NULL));
        for (size_t j = 0; j < COUNT_OF(wrong); j++)
            assert_false(secret_matches_password(secrets[i], EXAMPLE_USER, wrong[j], NULL));
    }
    assert_false(secret_matches_password(EXAMPLE_MD5_SECRET, "other", EXAMPLE_PASSWORD, NULL));
}

static void a_cleartext_match_yields_the_client_key(void **state)
{
    (void)state;
    struct scram_keys keys = {0}, stored;
    assert_false(secret_matches_password(EXAMPLE_SCRAM_SECRET, EXAMPLE_USER, "wrong", &keys));
    assert_false(keys.has_client_key);
    assert_true(secret_matches_password(EXAMPLE_SCRAM_SECRET, EXAMPLE_USER, EXAMPLE_PASSWORD, &keys));
    assert_true(keys.has_client_key);

    secret_scram_keys(EXAMPLE_SCRAM_SECRET, EXAMPLE_USER, 1, &stored);
    assert_false(stored.has_client_key);
    assert_true(scram_salt_equal(&keys.salt, &stored.salt));
    assert_memory_equal(keys.stored_key, stored.stored_key, SCRAM_KEY_SIZE);
}

static void plain_and_md5_secrets_answer_a_challenge(void **state)
{
    (void)state;
    const char *secrets[] = {EXAMPLE_PASSWORD, EXAMPLE_MD5_SECRET};
    char response[MD5_RESPONSE_SIZE];
    for (size_t i = 0; i < COUNT_OF(secrets); i++) {
        assert_true(secret_md5_response(secrets[i], EXAMPLE_USER, EXAMPLE_MD5_SALT, response));
        assert_string_equal(response, EXAMPLE_MD5_RESPONSE);
        assert_true(secret_matches_md5_response(secrets[i], EXAMPLE_USER, EXAMPLE_MD5_SALT, response));
        assert_false(
            secret_matches_md5_response(secrets[i], EXAMPLE_USER, (const uint8_t *)"salt", response));
        assert_false(secret_matches_md5_response(secrets[i], EXAMPLE_USER, EXAMPLE_MD5_SALT, ""));
    }
    assert_false(secret_md5_response(EXAMPLE_SCRAM_SECRET, EXAMPLE_USER, EXAMPLE_MD5_SALT, response));
}

static void an_empty_secret_never_matches(void **state)
{
    (void)state;
    char hash_of_empty[MD5_RESPONSE_SIZE] = "md5", response[MD5_RESPONSE_SIZE];
    assert_true(crypto_md5_hex(bytes_of(""), bytes_of(EXAMPLE_USER), hash_of_empty + 3));
    assert_true(secret_md5_response(hash_of_empty, EXAMPLE_USER, EXAMPLE_MD5_SALT, response));
    assert_false(secret_matches_password(hash_of_empty, EXAMPLE_USER, "", NULL));

    const char *secrets[] = {NULL, ""};
    for (size_t i = 0; i < COUNT_OF(secrets); i++) {
        assert_false(secret_matches_password(secrets[i], EXAMPLE_USER, "", NULL));
        assert_false(secret_matches_password(secrets[i], EXAMPLE_USER, "x", NULL));
        assert_false(secret_matches_md5_response(secrets[i], EXAMPLE_USER, EXAMPLE_MD5_SALT, response));
    }
}

static void the_salt_depends_on_the_name_alone(void **state)
{
    (void)state;
    struct scram_keys real, other;
    secret_scram_keys(EXAMPLE_PASSWORD, "alice", 7, &real);
    assert_int_equal(real.salt.iterations, 7);
    assert_int_equal(real.salt.size, 16);

    const char *secrets[] = {NULL, "", "another password", EXAMPLE_MD5_SECRET};
    for (size_t i = 0; i < COUNT_OF(secrets); i++) {
        secret_scram_keys(secrets[i], "alice", 7, &other);
        assert_true(scram_salt_equal(&real.salt, &other.salt));
        secret_scram_keys(secrets[i], "bob", 7, &other);
        assert_false(scram_salt_equal(&real.salt, &other.salt));
    }
}

static void saslprep_agrees_with_postgresql(void **state)
{
    (void)state;
    static const struct {
        const char *password;
        const char *prepared; /* NULL: unchanged */
    } cases[] = {
        /* RFC 4013, section 3 */
        {"I\u00adX", "IX"},
        {"USER", NULL},
        {"\u00aa", "a"},
        {"\u2168", "IX"},
        {"\u2168\a", NULL},
        {"\u0627\u00ad1", NULL},

        {"", NULL},
        {"a\u00a0b\u200bc", "a b c"},
        {"e\u0301", "\u00e9"},
        {"\u3316", "\u30ad\u30ed\u30e1\u30fc\u30c8\u30eb"},
        {"\U0002f868", "\u36fc"},
        {"\u00ad", NULL},           /* nothing would be left */
        {"\u2168\U0001f600", NULL}, /* unassigned in Unicode 3.2 */
        {"\u2168\u0340", NULL},     /* prohibited, though its normal form is not */
        {"\u2168\xe9", NULL},       /* not UTF-8 */
        {"\u2168\xc0\xaf", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *prepared = saslprep(cases[i].password);
        assert_string_equal(prepared, cases[i].prepared ? cases[i].prepared : cases[i].password);
        free_secret(prepared);
    }
}

static void base64_round_trips_and_is_strict(void **state)
{
    (void)state;
    uint8_t data[40], decoded[sizeof data];
    unsigned seed = 1;
    for (size_t size = 1; size <= sizeof data; size++) {
        data[size - 1] = (uint8_t)pick(&seed, 256);
        struct buffer text = {0};
        base64_append(&text, data, size);
        assert_int_equal(base64_decode(buffer_bytes(&text), decoded, size - 1), 0);
        assert_int_equal(base64_decode(buffer_bytes(&text), decoded, size), size);
        assert_memory_equal(decoded, data, size);
        buffer_free(&text);
    }
    const char *malformed[] = {
        "", "QQ", "QQ=", "====", "Q===", "QQ=Q", "QQ==QQ==", "    QUJD", "QUJD\r\n\r\n", "QU*D"};
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_int_equal(base64_decode(bytes_of(malformed[i]), decoded, sizeof decoded), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kinds_follow_the_form),
        cmocka_unit_test(only_the_password_matches_each_kind),
        cmocka_unit_test(a_cleartext_match_yields_the_client_key),
        cmocka_unit_test(plain_and_md5_secrets_answer_a_challenge),
        cmocka_unit_test(an_empty_secret_never_matches),
        cmocka_unit_test(the_salt_depends_on_the_name_alone),
        cmocka_unit_test(saslprep_agrees_with_postgresql),
        cmocka_unit_test(base64_round_trips_and_is_strict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
