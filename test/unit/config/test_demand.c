#include "config/demand.h"
#include "fixture.h"

static long long most_of(const char *ini)
{
    write_file("users.txt", "\"ann\" \"a\"\n\"bob\" \"b\"\n\"boss\" \"c\"\n");
    const struct config *config = clean(load_ini(ini));
    struct demand demand = {0};
    for (const struct config_database *entry = NULL; (entry = config_next_database(config, entry)) != NULL;)
        demand_add_entry(&demand, config, entry);
    long long most = demand_most(&demand);
    demand_free(&demand);
    return most;
}

#define TWO_ENTRIES \
    "admin_users = boss\ndefault_pool_size = 10\n[databases]\na = host=h\nb = host=h user=ann\n"

static void each_user_but_the_consoles_has_a_pool(void **state)
{
    assert_int_equal(most_of(INI), 0);
    assert_int_equal(most_of(INI TWO_ENTRIES), 30);
    assert_int_equal(most_of(INI "reserve_pool_size = 1\n" TWO_ENTRIES), 33);
    assert_int_equal(most_of(INI TWO_ENTRIES "[users]\nann = pool_size=3\n"), 16);
}

static void shared_limits_cap_the_sum(void **state)
{
    assert_int_equal(most_of(INI "max_db_connections = 12\n" TWO_ENTRIES), 22);
    assert_int_equal(most_of(INI "max_user_connections = 12\n" TWO_ENTRIES), 22);
    assert_int_equal(most_of(INI TWO_ENTRIES "c = host=h pool_size=0\n"), DEMAND_UNLIMITED);
    assert_int_equal(most_of(INI TWO_ENTRIES "c = host=h pool_size=0 max_db_connections=7\n"), 37);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_user_but_the_consoles_has_a_pool),
        TEST(shared_limits_cap_the_sum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
