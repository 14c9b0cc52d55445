#include <sys/socket.h>
#include <unistd.h>

#include "config/hba.h"
#include "fixture.h"

static const struct hba_login login = {"d", "u", AF_UNIX};

static void one_setting_changes_and_the_rest_is_shared(void **state)
{
    write_file("users.txt", "\"u\" \"p\"\n");
    write_file("hba", "local all all md5\n");
    const struct config *loaded =
        clean(load_ini(INI "auth_type = hba\nauth_hba_file = hba\nadmin_users = a,b\n[databases]\nd =\n* =\n"
                           "[users]\nu = query_timeout=1\n[peers]\n1 = host=a\n2 = host=b pool_size=3\n"));
    assert_int_equal(unlink("users.txt") + unlink("hba") + unlink("a.ini"), 0);
    const struct config *next = clean(set(clean(set(loaded, "Default_Pool_Size", "7")), "auth_user", "x"));

    assert_int_equal(loaded->settings.default_pool_size, 20);
    assert_int_equal(config_pool_limits(next, config_database(next, "d"), "u").pool_size, 7);
    assert_int_equal(config_peer(loaded, 1)->pool_size, 20);
    assert_int_equal(config_peer(next, 1)->pool_size, 7);
    assert_int_equal(config_peer(next, 2)->pool_size, 3);
    assert_string_equal(shown(next, "admin_users"), "a,b||yes");
    assert_ptr_equal(config_database(next, "d"), config_database(loaded, "d"));
    assert_ptr_equal(config_user(next, "u"), config_user(loaded, "u"));
    assert_ptr_equal(config_secret(next, "u"), config_secret(loaded, "u"));
    assert_ptr_equal(hba_match(next, &login), hba_match(loaded, &login));
    assert_true(next->has_plain_secrets);
    assert_ptr_equal(config_as_loaded(next), loaded);
}

static void a_snapshot_outlives_those_it_came_from(void **state)
{
    write_file("users.txt", "\"u\" \"p\"\n");
    write_file("a.ini", INI "[databases]\nd = host=h\n");
    struct config_diagnostics diagnostics = {0};
    const struct config *config = config_load("a.ini", NULL, AUTH_FILE_REQUIRED, &diagnostics);
    for (int i = 0; i < 3; i++) {
        const struct config *next = config_with_setting(config, "verbose", "1", &diagnostics);
        config_release(config);
        config = next;
    }
    assert_string_equal(config_database(config, "d")->host, "h");
    assert_string_equal(config_secret(config, "u"), "p");
    config_release(config);
}

static void files_are_read_when_they_come_into_use(void **state)
{
    write_file("users.txt", "\"u\" \"p\"\n");
    write_file("other.txt", "\"v\" \"q\"\n");
    write_file("hba", "local all all md5\n");
    write_file("other", "local all all reject\n");
    const struct config *config = clean(load_ini(INI "auth_type = any\nauth_hba_file = hba\n"));
    assert_null(config_secret(config, "u"));

    config = clean(set(config, "auth_type", "hba"));
    assert_string_equal(config_secret(config, "u"), "p");
    assert_int_equal(hba_match(config, &login)->type, AUTH_MD5);
    config = clean(set(clean(set(config, "auth_hba_file", "other")), "auth_file", "other.txt"));
    assert_int_equal(hba_match(config, &login)->type, AUTH_REJECT);
    assert_null(config_secret(config, "u"));
    assert_string_equal(config_secret(config, "v"), "q");

    assert_refused(set(config, "auth_file", "none"), "cannot read auth_file");
    assert_refused(set(config, "auth_hba_file", "users.txt"), "users.txt:1: ");
    assert_null(hba_match(clean(set(config, "auth_type", "md5")), &login));
}

static void a_urls_user_stays(void **state)
{
    const struct config *config = clean(load_url("postgres://u:p@/d"));
    assert_string_equal(config_secret(clean(set(config, "auth_file", "users.txt")), "u"), "p");
}

static void refusals(void **state)
{
    const struct config *config = clean(load_ini(INI));
    assert_refused(set(config, "listen_port", "1"), "changing listen_port needs a restart");
    assert_refused(set(config, "pool_mod", "session"), "did you mean \"pool_mode\"?");
    assert_refused(set(config, "pool_mode", "x"), "invalid value \"x\" for parameter pool_mode: expected");
    assert_refused(set(config, "auth_type", "hba"), "needs auth_hba_file");
    assert_refused(set(config, "auth_dbname", "pgbouncer"), "reserved");
    assert_refused(set(config, "conffile", ""), "cannot be empty");
}

static void only_server_tls_settings_make_servers_obsolete(void **state)
{
    const struct config *config = clean(load_ini(INI));
    assert_true(config_same_server_tls(config, set(config, "client_tls_ciphers", "x")));
    assert_true(config_same_server_tls(config, set(config, "server_tls_sslmode", "PREFER")));
    assert_false(config_same_server_tls(config, set(config, "server_tls_sslmode", "require")));
    assert_false(config_same_server_tls(config, set(config, "server_tls13_ciphers", "x")));
    assert_false(config_same_server_tls(config, set(config, "server_channel_binding", "require")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(one_setting_changes_and_the_rest_is_shared),
        TEST(a_snapshot_outlives_those_it_came_from),
        TEST(files_are_read_when_they_come_into_use),
        TEST(a_urls_user_stays),
        TEST(refusals),
        TEST(only_server_tls_settings_make_servers_obsolete),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
