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

static struct scram_keys numbered(uint32_t number)
{
    return keys_with(number, "numbered", 4);
}

static void add_numbered(const char *secret, uint32_t first, uint32_t last)
{
    for (uint32_t number = first; number <= last; number++) {
        struct scram_keys keys = numbered(number);
        assert_true(keyring_add(secret, &keys));
    }
}

static void check_eviction(const char *secret, uint32_t limit, const char *other_kind)
{
    struct scram_keys other = keys_with(limit, "other", 5);
    assert_true(keyring_add(other_kind, &other));
    add_numbered(secret, 1, limit);
    assert_int_equal(key_for(secret, numbered(1)), 4);
    add_numbered(secret, limit + 1, limit + 1);
    for (uint32_t number = 1; number <= limit + 1; number++)
        assert_int_equal(key_for(secret, numbered(number)), number == 2 ? 0 : 4);
    assert_int_equal(key_for(other_kind, other), 5);
}

static void each_kind_loses_only_its_own_least_recently_used(void **state)
{
    (void)state;
    check_eviction(EXAMPLE_SCRAM_SECRET, KEYRING_MAX_REVEALED, "plain");
    check_eviction(NULL, KEYRING_MAX_DERIVED, EXAMPLE_SCRAM_SECRET);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_belong_to_one_secret_salt_and_count),
        cmocka_unit_test(only_the_first_keys_are_new),
        cmocka_unit_test(revealed_keys_outlive_derived_ones),
        cmocka_unit_test(each_kind_loses_only_its_own_least_recently_used),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
