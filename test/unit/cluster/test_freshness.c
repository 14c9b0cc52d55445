#include <sys/param.h>

#include "../seeded.h"
#include "../testing.h"
#include "freshness.h"

static struct history history;
static struct follower follower;

static int set_up(void **state)
{
    history = (struct history){0};
    follower = (struct follower){0};
    return 0;
}

static void sample(uint64_t at, uint64_t position, uint64_t flushed)
{
    history_add(&history, &(struct reading){at, 2, position, flushed});
    follower_compare(&follower, &history, at);
}

static void replay(uint64_t at, uint32_t timeline, uint64_t position)
{
    follower_read(&follower, &history, &(struct reading){at, timeline, position}, at);
}

static void the_header_of_an_empty_page_does_not_count(void **state)
{
    struct wal_layout layout = {8, 8192, 1 << 24}, narrow = {4, 8192, 1 << 24};
    assert_int_equal(wal_record_end(layout, 8192 + 24), 8192);
    assert_int_equal(wal_record_end(layout, 8192 + 40), 8192 + 40);
    assert_int_equal(wal_record_end(layout, (1 << 24) + 40), 1 << 24);
    assert_int_equal(wal_record_end(narrow, 8192 + 20), 8192);
    assert_int_equal(wal_record_end(narrow, (1 << 24) + 36), 1 << 24);
}

static void a_replica_that_is_caught_up_is_fresh_without_being_asked(void **state)
{
    sample(10, 500, 500);
    replay(11, 2, 500);
    sample(20, 500, 500);
    assert_int_equal(follower.fresh_as_of, 20);
    assert_int_equal(follower_next_poll(&follower), UINT64_MAX);
    assert_int_equal(follower_lag(&follower, &history, 30), 0);
}

static void lag_grows_although_the_primary_is_idle(void **state)
{
    sample(SECONDS(1), 500, 500);
    replay(SECONDS(1), 2, 500);
    for (int second = 2; second <= 9; second++)
        sample(SECONDS(second), 600, 600);
    assert_int_equal(follower.fresh_as_of, SECONDS(1));
    assert_int_equal(follower_lag(&follower, &history, SECONDS(9)), SECONDS(7));
    assert_int_equal(follower_catch_up_time(&follower, SECONDS(9)), UINT64_MAX);
}

static void a_replica_on_another_timeline_is_never_fresh(void **state)
{
    sample(10, 500, 500);
    replay(11, 1, 500);
    replay(12, 3, 500);
    sample(20, 500, 500);
    assert_int_equal(follower.fresh_as_of, 0);
    assert_int_equal(follower.current_as_of, 0);
}

static void a_replica_that_has_been_beyond_the_primary_is_never_fresh(void **state)
{
    sample(10, 500, 500);
    replay(11, 2, 900);
    assert_int_equal(follower.fresh_as_of, 0);
    sample(20, 600, 600);
    sample(30, 900, 900);
    replay(31, 2, 900);
    assert_int_equal(follower.fresh_as_of, 0);
}

static void a_tail_is_reported_once_and_only_if_nothing_is_flushed(void **state)
{
    for (uint64_t step = 1; step < 5; step++) {
        sample(step * TAIL_PATIENCE, 510 + 100 * step, 500 + 100 * step);
        assert_false(history_has_new_tail(&history));
    }
    sample(5 * TAIL_PATIENCE, 920, 900);
    assert_true(history_has_new_tail(&history));
    sample(6 * TAIL_PATIENCE, 920, 900);
    assert_false(history_has_new_tail(&history));
}

static void a_paused_replica_is_asked_less_and_less(void **state)
{
    sample(1, 500, 500);
    replay(2, 2, 500);
    sample(3, 600, 600);
    int polls = 0;
    for (uint64_t at; (at = follower_next_poll(&follower)) < SECONDS(60); polls++)
        replay(at, 2, 500);
    assert_in_range(polls, 10, 40);
}

enum {
    STEPS = 3000
};

/* Each question is answered one step after it was asked. */
static void follow_a_primary(unsigned stream)
{
    static uint64_t written[STEPS + 1];
    uint64_t replayed = written[0] = 100, delay = pick(&stream, STEPS / 2);
    bool is_paused = false;
    for (uint64_t now = 1; now <= STEPS; now++) {
        written[now] = written[now - 1] + (one_in(&stream, 3) ? 0 : pick(&stream, 50));
        is_paused ^= one_in(&stream, 200);
        if (!is_paused && now > delay)
            replayed = MAX(replayed, written[now - delay]);
        if (now > 1 && one_in(&stream, 2)) {
            history_add(&history, &(struct reading){now - 1, 2, written[now], written[now]});
            follower_compare(&follower, &history, now);
        }
        if (now > 1 && one_in(&stream, 2))
            follower_read(&follower, &history, &(struct reading){now - 1, 2, replayed}, now);
        assert_true(replayed >= written[follower.fresh_as_of]);
        assert_true(follower.current_as_of >= follower.fresh_as_of);
        assert_false(follower.has_diverged);
    }
    for (size_t i = 1; i < history.count; i++)
        assert_true(history.samples[i - 1].position < history.samples[i].position &&
                    history.samples[i - 1].asked_at < history.samples[i].asked_at);
    sample(STEPS + 1, written[STEPS], written[STEPS]);
    replay(STEPS + 2, 2, written[STEPS]);
    assert_int_equal(follower.fresh_as_of, STEPS + 1);
}

static void a_replica_has_all_that_was_written_by_the_time_it_is_fresh_as_of(void **state)
{
    for (unsigned seed = 0; seed < 40; seed++) {
        set_up(state);
        follow_a_primary(seed);
    }
}

static void a_long_lag_keeps_its_precision_when_samples_are_thinned(void **state)
{
    sample(1, 1, 1);
    replay(1, 2, 1);
    for (uint64_t at = 2; at <= 20000; at++)
        sample(at, at, at);
    for (uint64_t lag = 10000; lag > 0; lag /= 3) {
        replay(20001, 2, 20000 - lag);
        assert_in_range(20000 - follower.fresh_as_of, lag, lag + lag / 5);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_header_of_an_empty_page_does_not_count),
        cmocka_unit_test_setup(a_replica_that_is_caught_up_is_fresh_without_being_asked, set_up),
        cmocka_unit_test_setup(lag_grows_although_the_primary_is_idle, set_up),
        cmocka_unit_test_setup(a_replica_on_another_timeline_is_never_fresh, set_up),
        cmocka_unit_test_setup(a_replica_that_has_been_beyond_the_primary_is_never_fresh, set_up),
        cmocka_unit_test_setup(a_tail_is_reported_once_and_only_if_nothing_is_flushed, set_up),
        cmocka_unit_test_setup(a_paused_replica_is_asked_less_and_less, set_up),
        cmocka_unit_test(a_replica_has_all_that_was_written_by_the_time_it_is_fresh_as_of),
        cmocka_unit_test_setup(a_long_lag_keeps_its_precision_when_samples_are_thinned, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
