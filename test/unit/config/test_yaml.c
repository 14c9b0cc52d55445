#include "fixture.h"
#include "util/buffer.h"

static void mappings_strings_and_sequences(void **state)
{
    const struct config *config =
        clean(load_yaml("\xEF\xBB\xBF---\r\n" YAML
                        "  Pool_Mode: transaction\r\n  log_stats: false\n  unix_socket_mode: 0o660\n"
                        "  admin_users: [a, b c]\n  stats_users: d, e\n  server_reset_query: ~\n"
                        "databases:\n  one: {host: h, port: 1, user: u, password: 'null'}\n  two: host=i "
                        "dbname='x y'\n  three:\n"
                        "  '*':\n    host: j\nusers:\n  u:\n    query_timeout: 1.5\npeers:\n---\n"));
    assert_int_equal(config->settings.pool_mode, POOL_TRANSACTION);
    assert_false(config->settings.log_stats);
    assert_int_equal(config->settings.unix_socket_mode, 0660);
    assert_true(name_list_contains(&config->settings.admin_users, "b c"));
    assert_true(name_list_contains(&config->settings.stats_users, "e"));
    assert_null(config->settings.server_reset_query);
    assert_string_equal(config_database(config, "one")->password, "null");
    assert_string_equal(config_database(config, "two")->dbname, "x y");
    assert_string_equal(config_database(config, "three")->dbname, "three");
    assert_string_equal(config->fallback->host, "j");
    assert_int_equal(config_user(config, "u")->query_timeout, 1500000);
}

static void host_lists_and_peers(void **state)
{
    const struct config *config = clean(
        load_yaml(YAML "databases:\n  d: {host: [a, /b c]}\npeers:\n  2: {host: h, port: 1}\n  1: host=i\n"));
    assert_int_equal(config_database(config, "d")->hosts.count, 2);
    assert_string_equal(config_database(config, "d")->hosts.names[1], "/b c");
    assert_int_equal(config_peer(config, 2)->port, 1);
    assert_string_equal(config_peer(config, 1)->host, "i");
}

static void aliases_and_merges(void **state)
{
    const struct config *config =
        clean(load_yaml(YAML "databases:\n  a: &a {host: a, port: 1}\n  b: &b {host: b, pool_size: 2}\n"
                             "  c: {port: 3, <<: [*a, *b]}\n  d: &d host=d port=4\n  e: *d\n"));
    const struct config_database *merged = config_database(config, "c");
    assert_string_equal(merged->host, "a");
    assert_int_equal(merged->port, 3);
    assert_int_equal(merged->pool_size, 2);
    assert_int_equal(config_database(config, "e")->port, 4);
}

static void bad_files_name_their_cause(void **state)
{
    static const char *const cases[][2] = {
        {"  pool_mod: session",
         "a.yaml:3: unknown parameter: pgbouncer/pool_mod; did you mean \"pool_mode\"?"},
        {"  workers: [1]", "a.yaml:3: workers must be a single value"},
        {"  admin_users: [[a]]", "an item of a list must be a single value"},
        {"  logfile: \"a\\0b\"", "zero byte"},
        {"  logfile: \xE9t\xE9", "a.yaml:3: invalid trailing UTF-8 octet; save the file as UTF-8"},
        {"  listen_addr: *", "write \"*\" in quotes"},
        {"  logfile: *nothing", "undefined alias"},
        {"\tworkers: 1", "tab"},
        {"  auth_user: [a]", "auth_user must be a single value"},
        {"workers: 1", "workers is a setting, not a section"},
        {"user: {}", "did you mean \"users\"?"},
        {"databases: [a]", "a.yaml:3: expected lines of the form"},
        {"databases:\n  d:\n    host: h\n    port: x", "a.yaml:6: invalid value \"x\" for parameter port"},
        {"databases:\n  d: {host: []}", "host has no value"},
        {"databases:\n  d: {user: u, password: a,hunter2}", "unknown database key after the password"},
        {"databases:\n  d:\n    password: !hunter2 x", "starts with ! goes in quotes"},
        {"databases:\n  d:\n    password: 'hunter2", "invalid YAML"},
        {"databases:\n  d: &d {<<: *d}", "aliases expand past the limit"},
        {"---\nsettings:", "a.yaml:3: a second YAML document"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[200];
        snprintf(text, sizeof text, YAML "%s\n", cases[i][0]);
        assert_refused(load_yaml(text), cases[i][1]);
        assert_not_said("hunter2");
    }
    assert_refused(load_yaml("# nothing\n"), "the \"settings\" section is missing");
}

static void assert_text_refused(struct buffer *text, const char *part)
{
    assert_refused(load_yaml(buffer_string(text)), part);
    buffer_free(text);
}

static void nesting_and_aliases_are_bounded(void **state)
{
    struct buffer text = {0};
    memset(buffer_extend(&text, 1000000), '[', 1000000);
    assert_text_refused(&text, "deeper than the limit of 16");

    for (int i = 0; i <= 1000; i++)
        buffer_printf(&text, "- &a%d x\n", i);
    assert_text_refused(&text, "more anchors than the limit");

    buffer_printf(&text, YAML "users:\n  u0: &u0 {}\n");
    for (int level = 1; level <= 7; level++) {
        buffer_printf(&text, "  u%d: &u%d {<<: [", level, level);
        for (int i = 0; i < 100; i++)
            buffer_printf(&text, "*u%d, ", level - 1);
        buffer_printf(&text, "]}\n");
    }
    assert_text_refused(&text, "aliases expand past the limit");

    buffer_printf(&text, YAML "  logfile: &long %01000000d\n", 0);
    for (int i = 0; i < 100; i++)
        buffer_printf(&text, "  pidfile: *long\n");
    assert_text_refused(&text, "aliases expand past the limit");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(mappings_strings_and_sequences),
        TEST(host_lists_and_peers),
        TEST(aliases_and_merges),
        TEST(bad_files_name_their_cause),
        TEST(nesting_and_aliases_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
