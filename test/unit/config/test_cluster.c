#include <stdlib.h>

#include "fixture.h"
#include "util/buffer.h"

#define MONITORED INI "monitor_user = m\npool_mode = transaction\n"

static const struct config *load_entry(const char *settings, const char *pairs)
{
    char *text = xasprintf("%s[databases]\nd = %s\n", settings, pairs);
    const struct config *config = load_ini(text);
    free(text);
    return config;
}

static const struct config_database *entry_with(const char *pairs)
{
    return config_database(clean(load_entry(MONITORED, pairs)), "d");
}

static struct monitoring monitoring_of(const char *settings, const char *pairs)
{
    const struct config *config = clean(load_entry(settings, pairs));
    return config_monitoring(config, config_database(config, "d"));
}

static void members_have_ports_and_weights(void **state)
{
    static const struct cluster_member expected[] = {
        {"a", 5432, 1}, {"a", 7, 3}, {"::1", 5433, 1}, {"::2", 7, 0}, {"/run/pg", 9, 2}, {"@pg", 7, 1},
    };
    const struct config_database *forms[] = {
        entry_with("cluster=a:5432,a*3,[::1]:5433,::2*0,/run/pg:9*2,@pg port=7"),
        entry_with("port=7 CLUSTER = ' a : 5432 , a * 3, [::1]:5433, [::2]*0, /run/pg:9*2, @pg '"),
        config_database(clean(load_yaml(YAML "databases:\n  d:\n    user: u\n    port: 7\n    cluster:\n"
                                             "    - a:5432\n    - a*3\n    - '[::1]:5433'\n    - ::2*0\n"
                                             "    - /run/pg:9*2\n    - '@pg'\n")),
                        "d"),
    };
    for (size_t form = 0; form < COUNT_OF(forms); form++) {
        const struct cluster_members *members = &forms[form]->members;
        assert_string_equal(forms[form]->cluster, "a:5432,a:7*3,[::1]:5433,[::2]:7*0,/run/pg:9*2,@pg:7");
        assert_int_equal(members->count, COUNT_OF(expected));
        for (size_t i = 0; i < members->count; i++) {
            assert_string_equal(members->items[i].name, expected[i].name);
            assert_int_equal(members->items[i].port, expected[i].port);
            assert_int_equal(members->items[i].weight, expected[i].weight);
        }
    }
}

static void bad_entries_are_refused_with_line_and_cause(void **state)
{
    static const char *const cases[][2] = {
        {"cluster=a,,b", "is empty"},
        {"cluster=:5432", "is empty"},
        {"cluster=a;b", "expected an address"},
        {"cluster='a b'", "expected an address"},
        {"cluster=a:", "a port is a number"},
        {"cluster=a:0", "a port is a number"},
        {"cluster=a:65536", "a port is a number"},
        {"cluster=a:99999999999999999999", "a port is a number"},
        {"cluster=a*", "a weight"},
        {"cluster=a*-1", "a weight"},
        {"cluster=a*1.5", "a weight"},
        {"cluster=a*1001", "a weight"},
        {"cluster=a*2:5432", "a weight"},
        {"cluster=[::1", "[::1]:5432"},
        {"cluster=[::1]5432", "[::1]:5432"},
        {"cluster=a,b,A:5432*2", "\"A\" with port 5432 twice"},
        {"cluster=a host=b", "either host or cluster"},
        {"cluster=a load_balance_hosts=disable", "load_balance_hosts has no effect"},
        {"cluster=a monitor_interval=0", "monitor_interval above 0"},
        {"cluster=a monitor_timeout=0", "monitor_timeout above 0"},
        {"cluster=a read_routing=replica", "did you mean \"replicas\""},
        {"cluster=a read_consistency=strong", "global, client or eventual"},
        {"read_routing=primary", "read_routing has no effect"},
        {"read_consistency=client", "read_consistency has no effect"},
        {"max_replica_lag=1", "max_replica_lag has no effect"},
        {"connection_budget=5 replica_wait=1", "replica_wait has no effect"},
        {"monitor_user=x", "monitor_user has no effect"},
        {"monitor_password=hunter2", "monitor_password has no effect"},
        {"connection_budget=off monitor_interval=1", "monitor_interval has no effect"},
        {"host=a,b connection_budget=5", "list of hosts"},
        {"connection_budget=0%", "1% to 100%"},
        {"connection_budget=101%", "1% to 100%"},
        {"connection_budget=0.8", "1% to 100%"},
        {"connection_budget=-1", "1% to 100%"},
        {"connection_budget=on", "1% to 100%"},
        {"connection_budget=2147483648", "1% to 100%"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_refused(load_entry(MONITORED, cases[i][0]), cases[i][1]);
        assert_said("a.ini:6: ");
        assert_not_said("hunter2");
    }
}

static void a_cluster_has_at_most_64_hosts(void **state)
{
    struct buffer pairs = {0};
    for (int i = 0; i < CONFIG_MAX_HOSTS; i++)
        buffer_printf(&pairs, "%sh%d", i > 0 ? "," : "cluster=", i);
    assert_int_equal(entry_with(buffer_string(&pairs))->members.count, CONFIG_MAX_HOSTS);
    buffer_printf(&pairs, ",more");
    assert_refused(load_entry(MONITORED, buffer_string(&pairs)), "at most 64 hosts");
    buffer_free(&pairs);
}

static void only_other_members_make_connections_obsolete(void **state)
{
    const struct config_database *before = entry_with("cluster=a,b");
    assert_true(config_same_target(before, entry_with("cluster='a:5432, b*1' read_routing=replicas")));
    assert_false(config_same_target(before, entry_with("cluster=a,b:1")));
    assert_false(config_same_target(before, entry_with("cluster=a")));
    assert_false(config_same_target(before, entry_with("host=a,b")));
}

static void routing_has_defaults_and_overrides(void **state)
{
    const struct config *config = clean(load_entry(MONITORED, "cluster=a"));
    struct routing routing = config_routing(config, config_database(config, "d"));
    assert_int_equal(routing.read_routing, READS_ON_PRIMARY);
    assert_int_equal(routing.read_consistency, CONSISTENCY_GLOBAL);
    assert_int_equal(routing.max_replica_lag, SECONDS(10));
    assert_int_equal(routing.replica_wait, 5000);

    config = clean(load_entry(MONITORED "read_routing = replicas\nread_consistency = client\n",
                              "cluster=a read_consistency=eventual max_replica_lag=0 replica_wait=1ms"));
    routing = config_routing(config, config_database(config, "d"));
    assert_int_equal(routing.read_routing, READS_ON_REPLICAS);
    assert_int_equal(routing.read_consistency, CONSISTENCY_EVENTUAL);
    assert_int_equal(routing.max_replica_lag, 0);
    assert_int_equal(routing.replica_wait, 1000);

    assert_non_null(load_entry(INI, "cluster=a user=u read_routing=replicas"));
    assert_said("warning: a.ini:4: database \"d\" reads from replicas only with pool_mode");
}

static void monitoring_has_defaults_and_overrides(void **state)
{
    struct monitoring monitoring = monitoring_of(MONITORED, "cluster=a user=u");
    assert_string_equal(monitoring.user, "m");
    assert_string_equal(monitoring.dbname, "postgres");
    assert_int_equal(monitoring.interval, 500000);
    assert_int_equal(monitoring.timeout, SECONDS(3));
    assert_int_equal(monitoring.budget.amount, 0);

    monitoring = monitoring_of(MONITORED "connection_budget = 80 % ; of all\nmonitor_timeout = 9\n",
                               "monitor_user=n monitor_dbname=x monitor_interval=2");
    assert_string_equal(monitoring.user, "n");
    assert_string_equal(monitoring.dbname, "x");
    assert_int_equal(monitoring.interval, SECONDS(2));
    assert_int_equal(monitoring.timeout, SECONDS(9));
    assert_true(monitoring.budget.amount == 80 && monitoring.budget.is_percent);

    monitoring = monitoring_of(MONITORED "connection_budget = 80%\n", "connection_budget=300");
    assert_true(monitoring.budget.amount == 300 && !monitoring.budget.is_percent);
    assert_int_equal(
        monitoring_of(INI "connection_budget = 9\n", "host=a,b connection_budget=off").budget.amount, 0);
}

static void the_monitor_needs_a_user(void **state)
{
    assert_string_equal(monitoring_of(INI, "cluster=a user=u").user, "u");
    assert_refused(load_entry(INI, "cluster=a"), "needs monitor_user for its cluster");
    assert_refused(load_ini(INI "connection_budget = 5\n[databases]\n* =\n"),
                   "a.ini:5: database \"*\" needs monitor_user for its connection_budget");
    clean(load_ini("[databases]\nd = cluster=a\n" MONITORED));
    assert_refused(set(clean(load_entry(MONITORED, "cluster=a")), "monitor_user", ""), "needs monitor_user");
}

static void the_monitor_gets_only_a_plain_password(void **state)
{
    write_file("users.txt", "\"m\" \"listed\"\n\"hashed\" \"md50123456789abcdef0123456789abcdef\"\n"
                            "\"salted\" \"SCRAM-SHA-256$4096:a$b=:c=\"\n");
    assert_string_equal(monitoring_of(MONITORED, "cluster=a").password, "listed");
    assert_string_equal(monitoring_of(MONITORED, "cluster=a monitor_password=own").password, "own");
    assert_string_equal(monitoring_of(MONITORED, "cluster=a user=u password=forced").password, "listed");
    assert_string_equal(monitoring_of(INI, "cluster=a user=m password=forced").password, "forced");
    assert_null(monitoring_of(INI, "cluster=a monitor_user=hashed").password);
    assert_null(monitoring_of(INI, "cluster=a monitor_user=salted").password);
    assert_null(monitoring_of(INI, "cluster=a monitor_user=unlisted").password);
    assert_refused(load_ini(INI "monitor_password = hunter2\n"), "unknown parameter");
    assert_not_said("hunter2");
}

static void a_budget_is_shown_as_it_is_written(void **state)
{
    const struct config *config = clean(load_entry(MONITORED, ""));
    assert_string_equal(shown(config, "connection_budget"), "off|off|yes");
    config = clean(set(config, "connection_budget", "75%"));
    assert_string_equal(shown(clean(set(config, "verbose", "1")), "connection_budget"), "75%|off|yes");
    assert_string_equal(shown(clean(set(config, "connection_budget", "75")), "connection_budget"),
                        "75|off|yes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(members_have_ports_and_weights),     TEST(bad_entries_are_refused_with_line_and_cause),
        TEST(a_cluster_has_at_most_64_hosts),     TEST(only_other_members_make_connections_obsolete),
        TEST(routing_has_defaults_and_overrides), TEST(monitoring_has_defaults_and_overrides),
        TEST(the_monitor_needs_a_user),           TEST(the_monitor_gets_only_a_plain_password),
        TEST(a_budget_is_shown_as_it_is_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
