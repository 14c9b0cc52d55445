#include <sys/stat.h>
#include <unistd.h>

#include "fixture.h"

static void defaults_are_pgbouncers(void **state)
{
    const struct config_settings *settings = &clean(load_ini(INI))->settings;
    assert_int_equal(settings->pool_mode, POOL_SESSION);
    assert_int_equal(settings->auth_type, AUTH_MD5);
    assert_int_equal(settings->default_pool_size, 20);
    assert_int_equal(settings->query_wait_timeout, SECONDS(120));
    assert_int_equal(settings->unix_socket_mode, 0777);
    assert_string_equal(settings->conffile, "a.ini");
    assert_null(settings->logfile);
    assert_in_range(settings->workers, 1, 8);
    assert_false(settings->has.verbose);
}

static void values_of_every_type(void **state)
{
    const struct config_settings *settings =
        &clean(load_ini(INI
                        "log_stats = No\nso_reuseport = 2\nlisten_port = 0x1F90\nunix_socket_mode = 0660\n"
                        "query_timeout = .25\nserver_lifetime = 5 min\ndns_max_ttl = 1e-9\nworkers = 64\n"
                        "auth_type = SCRAM-SHA-256\nserver_reset_query = RESET ALL ; UNLISTEN *\n"
                        "admin_users = a,b  c , \"d e\",\nunix_socket_dir =\nverbose = 0\n"))
             ->settings;
    assert_false(settings->log_stats);
    assert_true(settings->so_reuseport);
    assert_int_equal(settings->listen_port, 8080);
    assert_int_equal(settings->unix_socket_mode, 0660);
    assert_int_equal(settings->query_timeout, 250000);
    assert_int_equal(settings->server_lifetime, SECONDS(300));
    assert_int_equal(settings->dns_max_ttl, 1);
    assert_int_equal(settings->workers, 64);
    assert_int_equal(settings->auth_type, AUTH_SCRAM);
    assert_string_equal(settings->server_reset_query, "RESET ALL ; UNLISTEN *");
    assert_int_equal(settings->admin_users.count, 4);
    assert_true(name_list_contains(&settings->admin_users, "d e"));
    assert_false(name_list_contains(&settings->admin_users, "A"));
    assert_true(name_list_contains_nocase(&settings->admin_users, "A"));
    assert_null(settings->unix_socket_dir);
    assert_true(settings->has.verbose);
}

static void bad_lines_name_their_cause(void **state)
{
    static const char *const cases[][2] = {
        {"listen_port = 65536", "a.ini:3: invalid value \"65536\" for parameter listen_port in configuration "
                                "(a.ini:3): expected a whole number from 1"},
        {"[users]\nu = pool_size=-2", "not negative"},
        {"default_pool_size = 99999999999999999999", "at most 2147483647"},
        {"default_pool_size = 1,000", "expected a whole number"},
        {"default_pool_size =", "expected a whole number"},
        {"unix_socket_mode = 7777", "leading 0"},
        {"query_timeout = nan", "expected seconds"},
        {"query_timeout = 1e999", "at most"},
        {"query_timeout = 5m", "expected seconds"},
        {"stats_period = -1", "not negative"},
        {"log_stats = maybe", "expected on or off"},
        {"pool_mode = transactoin", "did you mean \"transaction\"?"},
        {"auth_type = scram", "did you mean \"scram-sha-256\"?"},
        {"auth_type = own-uid", "invalid value"},
        {"admin_users = \"a, b\"", "quotes go around one name"},
        {"admin_users = 'a", "not closed"},
        {"defualt_pool_size = 1",
         "unknown parameter: pgbouncer/defualt_pool_size; did you mean \"default_pool_size\"?"},
        {"zzzzzz = 1", "unknown parameter: pgbouncer/zzzzzz\n"},
        {"pool_mode: session",
         "syntax error in configuration (a.ini:3), stopping loading: expected name = value"},
        {"[database]\nx = y", "did you mean \"databases\"?"},
        {"[users", "expected [section]"},
        {"%include", "expected %include and a path"},
        {"%include none.ini", "a.ini:3: cannot include \"none.ini\": No such file"},
        {"[databases]\npgbouncer =", "a.ini:4: database name \"pgbouncer\" is reserved"},
        {"[databases]\npgcarpool =", "is reserved"},
        {"[databases]\n'' =", "must have 1 to 63 bytes"},
        {"[databases]\n* = pool_size=abc", "invalid value \"abc\" for parameter pool_size"},
        {"[databases]\nd = hots=a", "did you mean \"host\"?"},
        {"[databases]\nd = host=a:5432", "the port goes in its own key"},
        {"[databases]\nd = dbname=''", "dbname has no value"},
        {"[databases]\nd = connect_query=SELECT 1 + 1", "after the value of connect_query"},
        {"[databases]\nd = connect_query='SELECT", "a quote is not closed"},
        {"[users]\nu = min_pool_size=1", "unknown parameter: users/min_pool_size"},
        {"auth_type = peer", "invalid value"},
        {"auth_type = hba", "a.ini:3: auth_type = hba needs auth_hba_file"},
        {"auth_type = cert\nclient_tls_sslmode = verify-ca\nclient_tls_ca_file = a", "verify-full"},
        {"auth_type = cert\nclient_tls_sslmode = verify-full", "client_tls_ca_file"},
        {"auth_dbname = pgbouncer", "cannot use the reserved \"pgbouncer\" database as an auth_dbname"},
        {"client_tls_sslmode = required", "did you mean \"require\"?"},
        {"[peers]\n0 = host=a", "from 1 to 65535"},
        {"[peers]\nx = host=a", "from 1 to 65535"},
        {"[peers]\n1 = port=1", "exactly one host"},
        {"[databases]\nd = host=a,,b", "a host in the list is empty"},
        {"[databases]\nd = host=a,b:1", "the port goes in its own key"},
        {"[databases]\nd = load_balance_hosts=random", "round-robin or disable"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[200];
        snprintf(text, sizeof text, INI "%s\n", cases[i][0]);
        assert_refused(load_ini(text), cases[i][1]);
    }
    assert_refused(load_ini("verbose = 1\n" INI), "a.ini:1: \"verbose\" comes before any section");
    assert_refused(load_ini(""), "a.ini: the [pgbouncer] section is missing");
}

static void every_error_is_collected(void **state)
{
    write_file("users.txt", "\"a\" \"b\"\nbad\n");
    write_file("b.ini", "\nd = port=x pool_mode=y\n");
    assert_null(load_ini(INI "workers = 65\r\n[databases]\n%include b.ini\n?\n"));
    assert_int_equal(message_count(), 5);
    assert_said("a.ini:3: ");
    assert_said("b.ini:2: invalid value \"x\"");
    assert_said("b.ini:2: invalid value \"y\"");
    assert_said("a.ini:6: ");
    assert_said("users.txt:2: ");
}

static void no_message_shows_a_password(void **state)
{
    static const char *const lines[] = {
        "d = password=a hunter2",
        "d = password=a hunter2=b",
        "d = password='a'hunter2'",
        "d = password='hunter2",
        "d = pasword=hunter2",
        "d = port= password=hunter2",
        "d = port=1;password=hunter2",
        "d = host=a;password=hunter2",
        "d = postgres://u:hunter2@h/d",
        "d password=hunter2",
        "password=hunter2",
        "d = dbname= password=hunter2",
        "\"user\" \"hunter2\"",
        "[pgbouncer]\nauth_ldap_options = hunter2",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        char text[200];
        snprintf(text, sizeof text, INI "[databases]\n%s\n", lines[i]);
        assert_null(load_ini(text));
        assert_not_said("hunter2");
    }
}

static void settings_without_effect_are_noted_and_shown(void **state)
{
    const struct config *config = load_ini(INI "pkt_buf = 8192\n");
    assert_string_equal(messages(),
                        "notice: a.ini:3: pkt_buf has no effect in pgcarpool: buffers size themselves.\n");
    assert_string_equal(shown(config, "pkt_buf"), "8192|4096|no");
}

static void numbers_that_pgbouncer_does_not_check(void **state)
{
    const struct config *config = load_ini(
        INI
        "max_db_connections = -1\nlisten_backlog = -1\nmax_client_conn = 4294967295\nmax_packet_size = 0\n"
        "unix_socket_mode = 660\nserver_lifetime = 99999999999\n[databases]\nd = pool_size=-1\n");
    assert_int_equal(message_count(), 4);
    assert_said("warning: a.ini:3: max_db_connections = -1 is taken as 0");
    assert_said("warning: a.ini:7: unix_socket_mode is 01224");
    assert_int_equal(config->settings.max_db_connections, 0);
    assert_int_equal(config->settings.listen_backlog, INT32_MAX);
    assert_int_equal(config->settings.max_client_conn, INT32_MAX);
    assert_int_equal(config->settings.max_packet_size, INT32_MAX);
    assert_int_equal(config->settings.server_lifetime, SECONDS(INT32_MAX));
    assert_int_equal(config_pool_limits(config, config_database(config, "d"), NULL).pool_size, 20);
}

static void some_logins_need_no_user_list(void **state)
{
    clean(load_ini("[pgbouncer]\nauth_type = passthrough\n"));
    clean(load_ini("[pgbouncer]\n[databases]\n* = auth_user=a\n"));
    clean(load_ini("[pgbouncer]\nauth_file = /dev/null\n"));
    write_file("hba", "local all all md5\nhostssl all all all passthrough\n");
    clean(load_ini("[pgbouncer]\nauth_type = hba\nauth_hba_file = hba\n"));
#ifdef HAVE_PAM
    clean(load_ini("[pgbouncer]\nauth_type = pam\nauth_file = none\n"));
#else
    assert_refused(load_ini(INI "auth_type = pam\n"), "needs a pgcarpool that was built with it");
#endif
    assert_non_null(load_ini("[pgbouncer]\n[databases]\nd = auth_user=a auth_dbname=pgbouncer\n"));
    assert_said("database \"d\" cannot look up users");
}

static void host_lists_and_peers(void **state)
{
    const struct config *config =
        clean(load_ini(INI "[databases]\nd = host='a, ::1,/tmp,@b' load_balance_hosts=disable\ne =\n"
                           "[peers]\n65535 = host=/a pool_size=2\n7 = host=old port=1\n7 = host=b\n"));
    const struct config_database *database = config_database(config, "d");
    assert_string_equal(database->host, "a, ::1,/tmp,@b");
    assert_int_equal(database->hosts.count, 4);
    assert_string_equal(database->hosts.names[1], "::1");
    assert_int_equal(database->load_balance_hosts, BALANCE_DISABLE);
    assert_int_equal(config_database(config, "e")->hosts.count, 0);

    const struct config_peer *first = config_next_peer(config, NULL);
    assert_int_equal(first->id, 7);
    assert_int_equal(first->port, 6432);
    assert_int_equal(first->pool_size, 20);
    assert_ptr_equal(config_next_peer(config, first), config_peer(config, 65535));
    assert_null(config_peer(config, 1));

    char text[300] = INI "[databases]\nd = host=h";
    for (size_t i = 0, length = strlen(text); i < CONFIG_MAX_HOSTS; i++) {
        clean(load_ini(text));
        length += (size_t)snprintf(text + length, sizeof text - length, ",h");
    }
    assert_refused(load_ini(text), "at most 64 hosts");
}

static void doubtful_values_load_with_a_warning(void **state)
{
    const struct config *config =
        load_ini(INI "logfile = /a ; log\npidfile = \"/b\"\nmin_pool_size = 010\n"
                     "unix_socket_dir =\n[databases]\nd = password=x pool_size=010\n");
    assert_string_equal(config->settings.logfile, "/a ; log");
    assert_said("warning: a.ini:3: the text from \";\" on is part of the value");
    assert_said("warning: a.ini:4: the quotes are part of the value");
    assert_said("warning: a.ini:5: min_pool_size is 8");
    assert_said("warning: a.ini:6: database \"d\" cannot be reached");
    assert_said("warning: a.ini:8: password has no effect without user");
    assert_null(config_database(config, "d")->password);
    assert_int_equal(config_database(config, "d")->pool_size, 10);

    assert_non_null(load_ini(INI "; a\u00A0b\nstats_users = a,\u00A0b\n"));
    assert_int_equal(message_count(), 1);
    assert_said("warning: a.ini:4: the line has a no-break space");

    assert_non_null(load_ini("[pgbouncer]\n"));
    assert_said("no client can log in");
    assert_non_null(load_ini("[pgbouncer]\nauth_type = any\nauth_file = none\n[databases]\n* =\n"));
    assert_said("auth_type = any needs a user");
}

static void untidy_files_read_like_clean_ones(void **state)
{
    const struct config *config =
        clean(load_ini("\xEF\xBB\xBF; top\r\n\r\n [ PgCarpool ] # main\r\n\tAuth_File=users.txt \r\n"
                       "POOL_MODE = 'Transaction' ; why\rstats_users = a # not b\r\n"
                       "[Databases]\r\n\"d\" = HOST = h\tPort=1 ; port=2"));
    assert_int_equal(config->settings.pool_mode, POOL_TRANSACTION);
    assert_int_equal(config->settings.stats_users.count, 1);
    assert_string_equal(config_database(config, "d")->host, "h");
    assert_int_equal(config_database(config, "d")->port, 1);
}

static void entries(void **state)
{
    const struct config *config =
        clean(load_ini(INI "[databases]\nb = host=old pool_size=1\n* = host=::1\nb =\n"
                           "'a b' = dbname=x user=u password='p''q #' reserve_pool=3 timezone= UTC\n"));
    const struct config_database *first = config_next_database(config, NULL);
    assert_string_equal(first->name, "a b");
    assert_string_equal(first->dbname, "x");
    assert_string_equal(first->password, "p'q #");
    assert_string_equal(first->timezone, "UTC");
    assert_int_equal(first->reserve_pool_size, 3);

    const struct config_database *second = config_next_database(config, first);
    assert_string_equal(second->dbname, "b");
    assert_int_equal(second->port, 5432);
    assert_null(second->host);
    assert_false(second->has.pool_size);
    assert_null(config_next_database(config, second));

    assert_string_equal(config->fallback->host, "::1");
    assert_null(config->fallback->dbname);
    assert_null(config_database(config, "*"));
    assert_null(config_database(config, "B"));
}

static void includes_are_textual(void **state)
{
    write_file("b.ini", "verbose = 1\n[pgbouncer]\nworkers = 3\n[users]\n");
    const struct config *config = clean(load_ini(INI "min_pool_size = 2\n%include b.ini\nu = pool_size=4\n"));
    assert_int_equal(config->settings.min_pool_size, 2);
    assert_int_equal(config->settings.verbose, 1);
    assert_int_equal(config->settings.workers, 3);
    assert_int_equal(config_user(config, "u")->pool_size, 4);
}

static void includes_are_bounded(void **state)
{
    assert_refused(load_ini(INI "%include a.ini\n%include a.ini\n"), "nested more than 10 deep");

    for (int level = 0; level < 10; level++) {
        char name[16];
        snprintf(name, sizeof name, "%d", level);
        FILE *file = fopen(name, "w");
        for (int i = 0; i < 10 && level < 9; i++)
            fprintf(file, "%%include %d\n", level + 1);
        fclose(file);
    }
    assert_refused(load_ini(INI "%include 0\n"), "past the limit of 10000 files");
}

static void only_modest_text_files_are_read(void **state)
{
    assert_refused(load_path("none", NULL, AUTH_FILE_REQUIRED), "none: cannot read the file: No such file");
    assert_refused(load_path(".", NULL, AUTH_FILE_REQUIRED), "not a regular file");
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_refused(load_path("pipe", NULL, AUTH_FILE_REQUIRED), "not a regular file");
    write_bytes("big", "\xFF\xFE[\0p\0", 6);
    assert_refused(load_path("big", NULL, AUTH_FILE_REQUIRED), "save it as UTF-8");
    assert_int_equal(truncate("big", (64 << 20) + 1), 0);
    assert_refused(load_path("big", NULL, AUTH_FILE_REQUIRED), "limit of 64 MiB");
}

static void user_list(void **state)
{
    write_file("users.txt",
               "\xEF\xBB\xBF; a\r\n# b\r\n\"u\" \"old\"\r\n\r\n \"u\"\t\"a\"\"b \" \"\"\r\n\"none\" \"\"");
    const struct config *config = clean(load_ini(INI));
    assert_string_equal(config_secret(config, "u"), "a\"b ");
    assert_string_equal(config_secret(config, "none"), "");
    assert_null(config_secret(config, "U"));

    write_file("users.txt",
               "u hunter2\n\"u\" hunter2\n\"u\" \"hunter2\n\"\" \"hunter2\"\n\"u\" \"a\"hunter2\"\n");
    assert_null(load_path("a.ini", NULL, AUTH_FILE_MAY_BE_MISSING));
    assert_int_equal(message_count(), 5);
    assert_said("warning: users.txt:5: ");
    assert_not_said("hunter2");

    assert_int_equal(unlink("users.txt"), 0);
    assert_refused(load_ini(INI), "error: a.ini:2: cannot read auth_file \"users.txt\"");
    const struct config *empty = load_path("a.ini", NULL, AUTH_FILE_MAY_BE_MISSING);
    assert_non_null(empty);
    assert_said("warning: a.ini:2: cannot read auth_file");
    assert_non_null(load_path("a.ini", empty, AUTH_FILE_REQUIRED));
    assert_refused(load_path("a.ini", config, AUTH_FILE_REQUIRED), "cannot read auth_file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(defaults_are_pgbouncers),
        TEST(values_of_every_type),
        TEST(bad_lines_name_their_cause),
        TEST(every_error_is_collected),
        TEST(no_message_shows_a_password),
        TEST(settings_without_effect_are_noted_and_shown),
        TEST(numbers_that_pgbouncer_does_not_check),
        TEST(some_logins_need_no_user_list),
        TEST(host_lists_and_peers),
        TEST(doubtful_values_load_with_a_warning),
        TEST(untidy_files_read_like_clean_ones),
        TEST(entries),
        TEST(includes_are_textual),
        TEST(includes_are_bounded),
        TEST(only_modest_text_files_are_read),
        TEST(user_list),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
