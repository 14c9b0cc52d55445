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
        {"listen_port = 65536",
         "a.ini:3: invalid value \"65536\" for listen_port: expected a whole number from 1"},
        {"default_pool_size = -1", "not negative"},
        {"default_pool_size = 99999999999999999999", "at most 2147483647"},
        {"default_pool_size = 1,000", "expected a whole number"},
        {"default_pool_size =", "expected a whole number"},
        {"unix_socket_mode = 777", "leading 0"},
        {"query_timeout = nan", "expected seconds"},
        {"query_timeout = 1e999", "at most"},
        {"query_timeout = 5m", "expected seconds"},
        {"stats_period = 0", "seconds from 1"},
        {"log_stats = maybe", "expected on or off"},
        {"pool_mode = transactoin", "did you mean \"transaction\"?"},
        {"auth_type = scram", "did you mean \"scram-sha-256\"?"},
        {"auth_type = own-uid", "invalid value"},
        {"admin_users = \"a, b\"", "quotes go around one name"},
        {"admin_users = 'a", "not closed"},
        {"defualt_pool_size = 1",
         "unknown setting \"defualt_pool_size\"; did you mean \"default_pool_size\"?"},
        {"zzzzzz = 1", "unknown setting \"zzzzzz\"\n"},
        {"pool_mode: session", "expected name = value"},
        {"[database]\nx = y", "did you mean \"databases\"?"},
        {"[users", "expected [section]"},
        {"%include", "expected %include and a path"},
        {"%include none.ini", "a.ini:3: cannot include \"none.ini\": No such file"},
        {"[databases]\npgbouncer =", "a.ini:4: database name \"pgbouncer\" is reserved"},
        {"[databases]\npgcarpool =", "is reserved"},
        {"[databases]\n'' =", "must have 1 to 63 bytes"},
        {"[databases]\n* = pool_size=abc", "invalid value \"abc\" for pool_size"},
        {"[databases]\nd = hots=a", "did you mean \"host\"?"},
        {"[databases]\nd = host=a:5432", "the port goes in its own key"},
        {"[databases]\nd = dbname=''", "dbname has no value"},
        {"[databases]\nd = connect_query=SELECT 1 + 1", "after the value of connect_query"},
        {"[databases]\nd = connect_query='SELECT", "a quote is not closed"},
        {"[users]\nu = min_pool_size=1", "unknown user key"},
        {"auth_type = hba", "auth_type = hba is not implemented yet"},
        {"auth_user = a", "auth_user is not implemented yet"},
        {"client_tls_sslmode = require", "not implemented yet; remove it or set it to disable"},
        {"syslog = 1", "syslog is not implemented yet"},
        {"[peers]\n1 = host=a", "peers are not implemented yet"},
        {"[databases]\nd = host=a,b", "lists of hosts are not implemented yet"},
        {"[databases]\nd = load_balance_hosts=round-robin", "not implemented yet"},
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

static void harmless_foreign_settings_load(void **state)
{
    clean(load_ini(
        INI
        "client_tls_sslmode = disable\nserver_tls_sslmode = Disable\nsyslog = 0\nauth_user =\n[peers]\n"));
    assert_non_null(load_ini(INI "pkt_buf = 8192\n"));
    assert_string_equal(messages(),
                        "notice: a.ini:3: pkt_buf has no effect in pgcarpool: buffers size themselves\n");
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
    assert_non_null(load_path("a.ini", NULL, AUTH_FILE_MAY_BE_MISSING));
    assert_said("warning: a.ini:2: cannot read auth_file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(defaults_are_pgbouncers),
        TEST(values_of_every_type),
        TEST(bad_lines_name_their_cause),
        TEST(every_error_is_collected),
        TEST(no_message_shows_a_password),
        TEST(harmless_foreign_settings_load),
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
