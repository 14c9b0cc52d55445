#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "pool/trust.h"
#include "util/clock.h"

static struct trust trust;

static int set_up(void **state)
{
    trust_init(&trust);
    return 0;
}

static int tear_down(void **state)
{
    trust_destroy(&trust);
    return 0;
}

static void replace_catalog(const char *probe)
{
    trust_replace(&trust, probe, sql_catalog_finish(sql_catalog_begin()), (struct name_hints){0});
}

static void begin_refresh(uint64_t now)
{
    assert_false(trust_covers(&trust, 0, now, now));
    assert_true(trust_begin_refresh(&trust, now));
}

static void only_a_recent_catalog_from_after_the_first_run_covers(void **state)
{
    uint64_t at = SECONDS(100);
    assert_true(trust_covers(&trust, at, at - 1, at));
    assert_false(trust_refresh_due(&trust, at));
    assert_false(trust_covers(&trust, at, at, at));
    assert_false(trust_covers(&trust, at, at - 1, at + SECONDS(10)));
    assert_true(trust_refresh_due(&trust, at));
}

static void a_refresh_is_due_before_the_catalog_expires(void **state)
{
    uint64_t now = SECONDS(100);
    for (; !trust_refresh_due(&trust, now); now += MILLISECONDS(100))
        assert_true(trust_covers(&trust, SECONDS(100), 0, now));
}

static void one_refresh_runs_at_a_time_with_a_pause_between(void **state)
{
    uint64_t now = clock_read();
    begin_refresh(now);
    assert_false(trust_covers(&trust, 0, now, now));
    assert_false(trust_begin_refresh(&trust, now));
    trust_refreshed(&trust, now);
    assert_int_equal(trust.verified_at, now);
    assert_false(trust_begin_refresh(&trust, now));
    assert_true(trust_begin_refresh(&trust, clock_read() + SECONDS(1)));
}

static void a_refresh_that_began_before_a_change_verifies_nothing(void **state)
{
    uint64_t now = clock_read();
    begin_refresh(now);
    trust_void(&trust);
    trust_refreshed(&trust, now);
    assert_int_equal(trust.verified_at, 0);
}

static void a_failed_refresh_verifies_nothing_and_is_tried_again_later(void **state)
{
    uint64_t now = clock_read();
    begin_refresh(now);
    trust_refresh_failed(&trust);
    assert_false(trust_covers(&trust, trust.verified_at, 0, now + SECONDS(10)));
    assert_false(trust_refresh_due(&trust, now));
    begin_refresh(clock_read() + SECONDS(10));
}

static void a_probe_that_differs_voids_the_catalog(void **state)
{
    assert_false(trust_probe_agrees(&trust, "1"));
    replace_catalog("1");
    trust_refreshed(&trust, clock_read());
    assert_true(trust_probe_agrees(&trust, "1"));
    assert_int_not_equal(trust.verified_at, 0);
    assert_false(trust_probe_agrees(&trust, "2"));
    assert_int_equal(trust.verified_at, 0);
}

static void each_catalog_has_its_own_serial_and_outlives_its_replacement(void **state)
{
    uint32_t none, first, second;
    assert_null(trust_catalog(&trust, &none));
    replace_catalog("1");
    struct sql_catalog *before = trust_catalog(&trust, &first);
    replace_catalog("2");
    struct sql_catalog *after = trust_catalog(&trust, &second);
    assert_true(none == 0 && first != 0 && second != 0 && second != first);
    assert_ptr_not_equal(before, after);
    sql_catalog_unref(before);
    sql_catalog_unref(after);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(only_a_recent_catalog_from_after_the_first_run_covers, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_refresh_is_due_before_the_catalog_expires, set_up, tear_down),
        cmocka_unit_test_setup_teardown(one_refresh_runs_at_a_time_with_a_pause_between, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_refresh_that_began_before_a_change_verifies_nothing, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_failed_refresh_verifies_nothing_and_is_tried_again_later, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_probe_that_differs_voids_the_catalog, set_up, tear_down),
        cmocka_unit_test_setup_teardown(each_catalog_has_its_own_serial_and_outlives_its_replacement, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
