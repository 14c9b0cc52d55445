#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "pool/stats.h"
#include "util/clock.h"

static void every_counter_is_added(void **state)
{
    struct stats sum, more;
    for (int i = 0; i < STAT_COUNT; i++) {
        sum.of[i] = 100;
        more.of[i] = (uint64_t)i + 1;
    }
    stats_add(&sum, &more);
    for (int i = 0; i < STAT_COUNT; i++)
        assert_int_equal(sum.of[i], 101 + i);
}

static void counts_are_per_second_and_times_per_event_since_the_mark(void **state)
{
    struct stats_mark mark = {{{[STAT_QUERIES] = 1000, [STAT_QUERY_TIME] = 7000}}, SECONDS(10)};
    struct stats totals = {{
        [STAT_QUERIES] = 1200,
        [STAT_QUERY_TIME] = 13000,
        [STAT_TRANSACTIONS] = 40,
        [STAT_TRANSACTION_TIME] = 8000,
        [STAT_ASSIGNMENTS] = 20,
        [STAT_WAIT_TIME] = 100,
    }};
    struct stats average = stats_average(&mark, &totals, SECONDS(14));
    assert_int_equal(average.of[STAT_QUERIES], 50);
    assert_int_equal(average.of[STAT_QUERY_TIME], 30);
    assert_int_equal(average.of[STAT_TRANSACTION_TIME], 200);
    assert_int_equal(average.of[STAT_WAIT_TIME], 5);
}

static void an_average_over_nothing_is_zero(void **state)
{
    struct stats_mark mark = {.time = SECONDS(10)};
    struct stats totals = {{[STAT_SENT] = 500, [STAT_QUERY_TIME] = 500}}, zeroes = {0};
    struct stats average = stats_average(&mark, &totals, SECONDS(9));
    assert_memory_equal(&average, &zeroes, sizeof average);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_counter_is_added),
        cmocka_unit_test(counts_are_per_second_and_times_per_event_since_the_mark),
        cmocka_unit_test(an_average_over_nothing_is_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
