#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fixture.h"

static void with_a_password(void **state)
{
    const struct config *config = clean(load_url("postgres://a%20b:p%40s?s@[::1]:5433/shop"));
    const struct config_database *database = config_database(config, "shop");
    assert_string_equal(database->host, "::1");
    assert_int_equal(database->port, 5433);
    assert_string_equal(database->user, "a b");
    assert_string_equal(database->password, "p@s?s");
    assert_string_equal(config_secret(config, "a b"), "p@s?s");
    assert_true(name_list_contains(&config->settings.admin_users, "a b"));
    assert_int_equal(config->settings.auth_type, AUTH_SCRAM);
    assert_int_equal(config->settings.pool_mode, POOL_TRANSACTION);
    assert_int_equal(config->settings.max_client_conn, 10000);
    assert_string_equal(config->settings.listen_addr.text, "127.0.0.1, ::1");
    assert_null(config->settings.conffile);
    assert_null(config->fallback);
}

static void without_a_password(void **state)
{
    const struct config *config = clean(load_url("PostgreSQL://u@"));
    assert_int_equal(config_database(config, "u")->host[0], '/');
    assert_int_equal(config->settings.auth_type, AUTH_OWN_UID);
    assert_int_equal(config->settings.listen_addr.count, 0);
    assert_int_equal(config->settings.unix_socket_mode, 0700);
    assert_null(config_secret(config, "u"));

    assert_refused(load_url("postgres://u@localhost/d?listen_addr=*"), "listen_addr needs a password");
    assert_string_equal(config_secret(clean(load_url("postgres://u@/d?auth_type=trust")), "u"), "");
}

static void the_query_holds_settings_and_libpq_options(void **state)
{
    const struct config *config = clean(
        load_url("postgres:///d?listen_port=7000&user=u&server_check_query=SELECT%201&password=p&listen_addr="
                 "&pool_mode=session&connect_timeout=3&application_name=app&host=%2Frun&sslmode=require"));
    assert_int_equal(config->settings.listen_port, 7000);
    assert_string_equal(config->settings.server_check_query, "SELECT 1");
    assert_int_equal(config->settings.pool_mode, POOL_SESSION);
    assert_int_equal(config->settings.listen_addr.count, 0);
    assert_int_equal(config->settings.server_connect_timeout, SECONDS(3));
    assert_null(config->settings.user);
    assert_string_equal(config_database(config, "d")->application_name, "app");
    assert_string_equal(config_database(config, "d")->host, "/run");
}

static void libpqs_other_sources_fill_the_gaps(void **state)
{
    write_file(".pg_service.conf", "[shop]\nhost=localhost\ndbname=d\n");
    write_file(".pgpass", "localhost:1:d:u:wrong\nlocalhost:7:d:u:right\n");
    assert_int_equal(chmod(".pgpass", 0600), 0);
    setenv("PGUSER", "u", 1);
    setenv("PGPORT", "7", 1);
    const struct config *config = clean(load_url("postgres://?service=shop"));
    assert_int_equal(config_database(config, "d")->port, 7);
    assert_string_equal(config_secret(config, "u"), "right");

    setenv("PGSSLMODE", "verify-full", 1);
    assert_refused(load_url("postgres://localhost"), "PGSSLMODE");
}

static void nothing_is_connected_to(void **state)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    struct pollfd listener = {socket(AF_INET, SOCK_STREAM, 0), POLLIN, 0};
    assert_int_equal(bind(listener.fd, (struct sockaddr *)&address, size), 0);
    assert_int_equal(listen(listener.fd, 1), 0);
    assert_int_equal(getsockname(listener.fd, (struct sockaddr *)&address, &size), 0);

    char url[100];
    snprintf(url, sizeof url, "postgres://u:p@127.0.0.1:%d/d?ssl_max_protocol_version=TLSv1.3",
             ntohs(address.sin_port));
    clean(load_url(url));
    assert_int_equal(poll(&listener, 1, 0), 0);
    close(listener.fd);
}

static void a_remote_server_gets_a_warning_about_encryption(void **state)
{
    assert_non_null(load_url("postgres://u:p@db.invalid/d"));
    assert_said("warning: URL: connections to the server are not encrypted");
    clean(load_url("postgres://u:p@db.invalid/d?sslmode=disable"));
}

static void bad_urls_name_their_cause_and_not_the_password(void **state)
{
    static const char *const cases[][2] = {
        {"u:hunter2@localhost/d?sslmode=require", "sslmode=require is not implemented yet"},
        {"u:hunter2@localhost/d?ssl=true", "sslmode=require is not implemented yet"},
        {"u:hunter2@localhost/d?sslpassword=hunter2", "sslpassword is not implemented yet"},
        {"u:hunter2@localhost/d?options=-cx", "options is not implemented yet"},
        {"u:hunter2@localhost/d?target_session_attrs=primary", "not implemented yet"},
        {"u:hunter2@localhost/d?channel_binding=require", "not implemented yet"},
        {"u:hunter2@localhost:1,localhost:2/d", "lists of hosts are not implemented yet"},
        {"u:hunter2@localhost/d?listen_prot=1", "did you mean \"listen_port\"?"},
        {"u:hunter2@localhost/d?workers=%zz", "invalid percent-encoded token"},
        {"u:hunter2@localhost/d?conffile=a", "conffile cannot be set"},
        {"u:hunter2@localhost/d?service=none", "\"none\" not found"},
        {"u:hunter2@localhost/pgbouncer", "reserved"},
        {"u:hunter2@[::1/d", "IPv6"},
        {"u:hunter2%@localhost/d", "invalid percent-encoded token"},
        {"u:a@hunter2@localhost/d", "stray @"},
        {"u:a/hunter2@localhost/d", "stray @"},
        {"localhost:hunter2/d", "the port is not a number"},
        {"localhost/d?password=a&hunter2", "has no \"=\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char url[200];
        snprintf(url, sizeof url, "postgres://%s", cases[i][0]);
        assert_refused(load_url(url), cases[i][1]);
        assert_not_said("hunter2");
    }
    assert_refused(load_url("mysql://localhost"), "expected postgres://");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(with_a_password),
        TEST(without_a_password),
        TEST(the_query_holds_settings_and_libpq_options),
        TEST(libpqs_other_sources_fill_the_gaps),
        TEST(nothing_is_connected_to),
        TEST(a_remote_server_gets_a_warning_about_encryption),
        TEST(bad_urls_name_their_cause_and_not_the_password),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
