#include "../testing.h"
#include "auth/keyring.h"
#include "example.h"

static struct scram_keys keys_with(uint32_t iterations, const char *salt, uint8_t key)
{
    struct scram_keys keys = {.salt = {iterations, (uint32_t)strlen(salt)}, .has_client_key = true};
    memcpy(keys.salt.data, salt, keys.salt.size);
    memset(keys.client_key, key, sizeof keys.client_key);
    return keys;
}

/* 0 if there is none. */
static uint8_t key_for(const char *secret, struct scram_keys wanted)
{
    struct scram_keys found;
    return keyring_find(secret, &wanted.salt, &found) ? found.client_key[0] : 0;
}

static void keys_belong_to_one_secret_salt_and_count(void **state)
{
    (void)state;
    struct scram_keys keys = keys_with(4096, "salt", 1);
    assert_true(keyring_add("secret", &keys));
    assert_int_equal(key_for("secret", keys), 1);
    assert_int_equal(key_for("Secret", keys), 0);
    assert_int_equal(key_for("secre", keys), 0);
    assert_int_equal(key_for("secret", keys_with(4097, "salt", 1)), 0);
    assert_int_equal(key_for("secret", keys_with(4096, "SALT", 1)), 0);
    assert_int_equal(key_for("tsecret", keys_with(4096, "sal", 1)), 0);

    keys.salt.data[keys.salt.size] = 'x';
    assert_int_equal(key_for("secret", keys), 1);
}

static void only_the_first_keys_are_new(void **state)
{
    (void)state;
    struct scram_keys first = keys_with(1, "twice", 1), second = keys_with(1, "twice", 2);
    assert_true(keyring_add("secret", &first));
    assert_false(keyring_add("secret", &second));
    assert_int_equal(key_for("secret", second), 1);
}

static void revealed_keys_outlive_derived_ones(void **state)
{
    (void)state;
    struct scram_keys keys = keys_with(4096, "reload", 3);
    assert_true(keyring_add("one", &keys) && keyring_add(EXAMPLE_SCRAM_SECRET, &keys) &&
                keyring_add("two", &keys));
    keyring_forget_derived();
    assert_int_equal(key_for("one", keys), 0);
    assert_int_equal(key_for("two", keys), 0);
    assert_int_equal(key_for(EXAMPLE_SCRAM_SECRET, keys), 3);
    assert_true(keyring_add("one", &keys));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_belong_to_one_secret_salt_and_count),
        cmocka_unit_test(only_the_first_keys_are_new),
        cmocka_unit_test(revealed_keys_outlive_derived_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
