#include <stdlib.h>
#include <unistd.h>

#include "../seeded.h"
#include "fixture.h"
#include "util/buffer.h"

static void user_wins_over_database_wins_over_global(void **state)
{
    const struct config *config = clean(load_ini(
        INI
        "min_pool_size = 7\nreserve_pool_size = 5\nmax_db_connections = 9\nquery_timeout = 4\n"
        "max_user_client_connections = 6\n[databases]\n"
        "d = pool_mode=transaction pool_size=0 reserve_pool=0 max_db_connections=0 server_lifetime=8 "
        "max_db_client_connections=11\n[users]\n"
        "u = pool_mode=session pool_size=3 query_timeout=0 transaction_timeout=2 client_idle_timeout=1\n"));
    const struct config_database *database = config_database(config, "d");

    struct pool_limits limits = config_pool_limits(config, database, "other");
    assert_int_equal(limits.pool_mode, POOL_TRANSACTION);
    assert_int_equal(limits.pool_size, 0);
    assert_int_equal(limits.min_pool_size, 7);
    assert_int_equal(limits.reserve_pool_size, 0);
    assert_int_equal(limits.max_db_connections, 9);
    assert_int_equal(limits.server_lifetime, SECONDS(8));

    limits = config_pool_limits(config, database, "u");
    assert_int_equal(limits.pool_mode, POOL_SESSION);
    assert_int_equal(limits.pool_size, 3);
    assert_int_equal(limits.min_pool_size, 3);
    assert_int_equal(limits.query_timeout, SECONDS(4));
    assert_int_equal(limits.transaction_timeout, SECONDS(2));
    assert_int_equal(config_pool_limits(config, NULL, NULL).pool_size, 20);

    struct client_limits client = config_client_limits(config, database, "u");
    assert_int_equal(client.max_db_client_connections, 11);
    assert_int_equal(client.max_user_client_connections, 6);
    assert_int_equal(client.client_idle_timeout, SECONDS(1));
    assert_int_equal(config_client_limits(config, NULL, "other").client_idle_timeout, 0);
}

static bool same_target_with(const char *change)
{
    char text[200];
    snprintf(text, sizeof text, INI "[databases]\nd = user=u\ne = user=u dbname=d %s\n", change);
    const struct config *config = clean(load_ini(text));
    return config_same_target(config_database(config, "d"), config_database(config, "e"));
}

static void what_makes_server_connections_obsolete(void **state)
{
    static const char *const changes[] = {
        "dbname=x",
        "host=x",
        "port=1",
        "user=x",
        "password=x",
        "connect_query=x",
        "client_encoding=x",
        "datestyle=x",
        "timezone=x",
        "application_name=x",
        "auth_dbname=x",
        "auth_query=x",
        "load_balance_hosts=disable",
    };
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        assert_false(same_target_with(changes[i]));
    assert_true(same_target_with("port=5432 pool_size=1 pool_mode=statement server_lifetime=1"));
}

static void a_reload_forgets_what_was_removed_and_keeps_fixed_settings(void **state)
{
    write_file("users.txt", "\"u\" \"p\"\n");
    const struct config *running =
        clean(load_ini(INI "listen_addr = a b\nuser = x\nlogfile = l\nworkers = 2\n"
                           "[databases]\n* =\nd = user=u\n[users]\nu =\n"));
    write_file("users.txt", "");
    write_file("a.ini",
               INI "listen_addr = a,b\nlisten_port = 1\nworkers = 2\nverbose = 1\n[databases]\nd =\n");
    const struct config *next = load_path("a.ini", running, AUTH_FILE_REQUIRED);
    assert_string_equal(messages(),
                        "warning: a.ini:4: changing listen_port needs a restart; it stays \"6432\"\n"
                        "warning: a.ini: changing user needs a restart; it stays \"x\"\n");
    assert_int_equal(next->settings.listen_port, 6432);
    assert_string_equal(next->settings.user, "x");
    assert_int_equal(next->settings.verbose, 1);
    assert_null(next->settings.logfile);
    assert_null(next->fallback);
    assert_null(config_database(next, "d")->user);
    assert_null(config_user(next, "u"));
    assert_null(config_secret(next, "u"));

    config_release(config_retain(running));
    assert_string_equal(config_secret(running, "u"), "p");
}

static void console_rows(void **state)
{
    const struct config *config =
        clean(load_ini(INI "query_timeout = 500ms\nadmin_users = a,b\nlog_stats = off\n"));
    assert_string_equal(shown(config, "query_timeout"), "0.5|0|yes");
    assert_string_equal(shown(config, "admin_users"), "a,b||yes");
    assert_string_equal(shown(config, "log_stats"), "0|1|yes");
    assert_string_equal(shown(config, "unix_socket_mode"), "511|0777|no");
    assert_string_equal(shown(config, "pool_mode"), "session|session|yes");
    assert_string_equal(shown(config, "pidfile"), "||no");
    assert_string_equal(shown(config, "user"), "NULL|NULL|no");
}

static void console_rows_are_sorted(void **state)
{
    const struct config *config = clean(load_ini(INI));
    const char *previous = "";
    struct config_row row;
    for (size_t i = 0; config_row(config, i, &row); i++) {
        assert_true(strcmp(previous, row.name) < 0);
        previous = row.name;
    }
}

static void an_entry_overrides_where_secrets_come_from(void **state)
{
    const struct config *config = clean(load_ini(
        "[pgbouncer]\nauth_user = a\n[databases]\nd = auth_user=b auth_query=q auth_dbname=e\ne =\n"));
    struct auth_source source = config_auth_source(config, config_database(config, "d"));
    assert_string_equal(source.user, "b");
    assert_string_equal(source.query, "q");
    assert_string_equal(source.dbname, "e");
    source = config_auth_source(config, NULL);
    assert_string_equal(source.user, "a");
    assert_non_null(strstr(source.query, "pg_authid"));
    assert_null(source.dbname);
}

static void the_usual_kind_of_secret(void **state)
{
    write_file("users.txt", "\"a\" \"md5x\"\n\"b\" \"p\"\n\"c\" \"SCRAM-SHA-256$1:a$b=:c=\"\n");
    const struct config *config = clean(load_ini(INI));
    assert_true(config->has_plain_secrets && !config->mostly_scram_secrets);
    write_file("users.txt", "\"a\" \"md50123456789abcdef0123456789abcdef\"\n\"b\" \"\"\n\"c\" \"p\"\n");
    config = clean(load_ini(INI));
    assert_true(config->has_plain_secrets && !config->mostly_scram_secrets);
    write_file("users.txt", "\"a\" \"p\"\n\"a\" \"SCRAM-SHA-256$1:a$b=:c=\"\n");
    config = clean(load_ini(INI));
    assert_true(config->mostly_scram_secrets && !config->has_plain_secrets);
}

static void check_query(void **state)
{
    assert_string_equal(config_check_query(load_ini(INI)), "");
    assert_string_equal(config_check_query(load_ini(INI "server_check_query = SELECT 1\n")), "SELECT 1");
    assert_null(config_check_query(load_ini(INI "server_check_query =\n")));
}

static void thousands_of_entries(void **state)
{
    struct buffer users = {0};
    struct buffer ini = {0};
    buffer_printf(&ini, INI "[databases]\n");
    for (int i = 0; i < 5000; i++)
        buffer_printf(&ini, "d%d = port=%d\n", i, i + 1);
    buffer_printf(&ini, "[users]\n");
    for (int i = 0; i < 50000; i++) {
        buffer_printf(&ini, "u%d = pool_size=%d\n", i, i);
        buffer_printf(&users, "\"u%d\" \"p%d\"\n", i, i);
    }
    write_file("users.txt", buffer_string(&users));
    const struct config *config = clean(load_ini(buffer_string(&ini)));
    assert_int_equal(config_database(config, "d4999")->port, 5000);
    assert_int_equal(config_user(config, "u49999")->pool_size, 49999);
    assert_string_equal(config_secret(config, "u31415"), "p31415");

    assert_null(load_ini(buffer_string(&users)));
    assert_int_equal(message_count(), 1001);
    assert_said("too many messages");
    buffer_free(&users);
    buffer_free(&ini);
}

/* Whatever is typed into a file, each message says where, and the sanitizers stay quiet. */
static void damaged_files_load_or_say_where(void **state)
{
    static const char *const originals[][2] = {
        {"a.ini", INI "admin_users = a, 'b c' ; d\nquery_timeout = \"1.5s\"\n[databases]\n"
                      "'d' = host=h user = u password='a''b' port=1\n* =\n[users]\nu = pool_mode=session\n"},
        {"a.ini",
         INI "[databases]\nd = cluster=a:1*2,[::1]:2,/s user=u connection_budget=5%\n[rules]\n"
             "r = user=a,b pattern='a(b| c)' route=[::1]:2 pool=p pool_size=1\ns = hint=h reject=no\n"},
        {"a.yaml", YAML "databases:\n  d: {cluster: [a:1*2, b], user: u}\nrules:\n  r:\n    user: [a, b]\n"
                        "    route: a\n  s: pool=p\n"},
        {"a.yaml",
         YAML "  admin_users: [a, 'b c']\ndatabases:\n  d: &d {host: h, port: 1}\n  e:\n    <<: *d\n"
              "  \"*\": user=u password='a'\nusers:\n  u:\n    pool_size: 1\n"},
    };
    static const char typed[] = " \t\r\n'\"=;#[]{},:*&!%-<~0x\xFF";
    unsigned seed = 1;
    for (size_t round = 0; round < 4000; round++) {
        const char *path = originals[round % COUNT_OF(originals)][0];
        char *text = xstrdup(originals[round % COUNT_OF(originals)][1]);
        size_t size = strlen(text);
        for (size_t edits = 1 + pick(&seed, 4); edits > 0; edits--)
            text[pick(&seed, size)] = PICK(&seed, typed);
        write_bytes(path, text, round % 5 == 0 ? pick(&seed, size) : size);
        free(text);
        if (load_path(path, NULL, AUTH_FILE_REQUIRED) == NULL)
            assert_said(strcmp(path, "a.ini") == 0 ? "error: a.ini:" : "error: a.yaml:");
    }
}

static void the_samples_load_and_admit_nobody(void **state)
{
    assert_int_equal(chdir(SOURCE_ROOT), 0);
    const struct config *web = clean(load_path("etc/web-server.ini", NULL, AUTH_FILE_REQUIRED));
    assert_int_equal(web->settings.listen_addr.count, 0);
    assert_null(config_secret(web, "app"));
    assert_null(config_secret(web, "admin"));
    const struct config *database = clean(load_path("etc/database-server.yaml", NULL, AUTH_FILE_REQUIRED));
    assert_int_equal(config_pool_limits(database, database->fallback, "reports").pool_size, 5);
    const struct config *cluster = clean(load_path("etc/cluster.yaml", NULL, AUTH_FILE_REQUIRED));
    assert_int_equal(config_database(cluster, "app")->members.count, 3);
    assert_null(config_secret(cluster, "app"));
    web = clean(set(web, "auth_hba_file", "etc/pg_hba.conf"));
    web = clean(set(web, "auth_ident_file", "etc/pg_ident.conf"));
    clean(set(web, "auth_type", "hba"));
}

static void the_reference_page_is_current(void **state)
{
    char *expected = NULL;
    size_t size = 0;
    FILE *memory = open_memstream(&expected, &size);
    config_write_reference(memory);
    fclose(memory);

    char *committed = xcalloc(size + 2, 1);
    FILE *page = fopen(SOURCE_ROOT "/docs/settings.md", "r");
    assert_non_null(page);
    bool current = fread(committed, 1, size + 1, page) == size && strcmp(committed, expected) == 0;
    fclose(page);
    free(committed);
    free(expected);
    if (!current)
        fail_msg("docs/settings.md is out of date: run `meson compile -C build settings-page`");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(user_wins_over_database_wins_over_global),
        TEST(what_makes_server_connections_obsolete),
        TEST(a_reload_forgets_what_was_removed_and_keeps_fixed_settings),
        TEST(console_rows),
        TEST(console_rows_are_sorted),
        TEST(an_entry_overrides_where_secrets_come_from),
        TEST(the_usual_kind_of_secret),
        TEST(check_query),
        TEST(thousands_of_entries),
        TEST(damaged_files_load_or_say_where),
        TEST(the_samples_load_and_admit_nobody),
        TEST(the_reference_page_is_current),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
