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

    setenv("PGOPTIONS", "-cx", 1);
    assert_refused(load_url("postgres://localhost"), "PGOPTIONS");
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

static const struct config_settings *settings_with(const char *query)
{
    char url[200];
    snprintf(url, sizeof url, "postgres://u:p@db.invalid/d?%s", query);
    return &clean(load_url(url))->settings;
}

static void tls_options_keep_libpqs_meaning(void **state)
{
    write_file("ca", "");
    write_file("me", "");
    assert_int_equal(settings_with("")->server_tls_sslmode, SSLMODE_PREFER);
    assert_int_equal(settings_with("sslmode=disable&sslpassword=a")->server_tls_sslmode, SSLMODE_DISABLE);
    assert_int_equal(settings_with("ssl=true")->server_tls_sslmode, SSLMODE_REQUIRE);
    assert_int_equal(settings_with("sslmode=require&sslrootcert=ca")->server_tls_sslmode, SSLMODE_VERIFY_CA);
    assert_int_equal(settings_with("sslrootcert=system")->server_tls_sslmode, SSLMODE_VERIFY_FULL);
    assert_null(settings_with("sslrootcert=system")->server_tls_ca_file);
    assert_string_equal(settings_with("ssl_min_protocol_version=TLSv1.3")->server_tls_protocols, "tlsv1.3");

    setenv("PGSSLMAXPROTOCOLVERSION", "tlsv1.2", 1);
    const struct config_settings *settings =
        settings_with("sslmode=verify-full&sslrootcert=ca&sslcert=me&sslkey=key&channel_binding=require"
                      "&ssl_min_protocol_version=TLSv1.1");
    assert_int_equal(settings->server_tls_sslmode, SSLMODE_VERIFY_FULL);
    assert_string_equal(settings->server_tls_ca_file, "ca");
    assert_string_equal(settings->server_tls_cert_file, "me");
    assert_string_equal(settings->server_tls_key_file, "key");
    assert_int_equal(settings->server_channel_binding, BINDING_REQUIRE);
    assert_string_equal(settings->server_tls_protocols, "tlsv1.1,tlsv1.2");

    assert_non_null(load_url("postgres://u:p@db.invalid/d?sslmode=require&sslrootcert=no&sslcert=no"));
    assert_said("warning: URL: the server is not verified");
    assert_said("warning: URL: no certificate is sent");
}

static void libpqs_default_files_are_used_if_they_exist(void **state)
{
    assert_null(settings_with("")->server_tls_cert_file);
    assert_int_equal(mkdir(".postgresql", 0700), 0);
    write_file(".postgresql/root.crt", "");
    write_file(".postgresql/postgresql.crt", "");
    const struct config_settings *settings = settings_with("sslmode=require");
    assert_int_equal(settings->server_tls_sslmode, SSLMODE_VERIFY_CA);
    assert_non_null(strstr(settings->server_tls_ca_file, "/.postgresql/root.crt"));
    assert_non_null(strstr(settings->server_tls_key_file, "/.postgresql/postgresql.key"));

    write_file(".postgresql/root.crl", "");
    assert_refused(load_url("postgres://u:p@db.invalid/d?sslmode=require"), "revocation list");
}

static void several_hosts_are_tried_in_order(void **state)
{
    const struct config_database *database =
        config_database(clean(load_url("postgres://u@a,[::1]:5432/d")), "d");
    assert_string_equal(database->host, "a,::1");
    assert_int_equal(database->load_balance_hosts, BALANCE_DISABLE);
    assert_int_equal(config_database(clean(load_url("postgres://u@a:7,b:7/d")), "d")->port, 7);
}

static void bad_urls_name_their_cause_and_not_the_password(void **state)
{
    static const char *const cases[][2] = {
        {"u:hunter2@localhost/d?sslmode=verify-ca", "root.crt\" does not exist"},
        {"u:hunter2@localhost/d?sslmode=require&sslrootcert=system", "verify-full"},
        {"u:hunter2@localhost/d?sslrootcert=system&hostaddr=127.0.0.1", "hostaddr is not supported"},
        {"u:hunter2@localhost/d?ssl_max_protocol_version=TLSv1.1", "not below ssl_min_protocol_version"},
        {"u:hunter2@localhost/d?sslpassword=hunter2", "sslpassword is not supported"},
        {"u:hunter2@localhost/d?options=-cx", "options is not supported"},
        {"u:hunter2@localhost/d?target_session_attrs=primary", "not supported"},
        {"u:hunter2@localhost:1,localhost:2/d", "the same port"},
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
        TEST(tls_options_keep_libpqs_meaning),
        TEST(libpqs_default_files_are_used_if_they_exist),
        TEST(several_hosts_are_tried_in_order),
        TEST(bad_urls_name_their_cause_and_not_the_password),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
