#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "pool/sharing.h"
#include "util/clock.h"

static unsigned runs_until_good(struct standing *standing)
{
    unsigned runs = 0;
    for (; !standing_is_good(standing); runs++)
        standing_reward(standing);
    return runs;
}

static struct sharing used_to(uint64_t wait)
{
    struct sharing sharing = {0};
    sharing_note_wait(&sharing, 100);
    for (int i = 0; i < 1000; i++)
        sharing_note_wait(&sharing, wait);
    return sharing;
}

static void standing_is_earned_quickly_and_kept(void **state)
{
    struct standing standing = {0};
    assert_in_range(runs_until_good(&standing), 1, 4);
    for (int i = 0; i < 100000; i++) {
        standing_reward(&standing);
        assert_true(standing_is_good(&standing));
    }
}

static void each_offence_costs_more_up_to_a_limit(void **state)
{
    struct standing standing = {0};
    unsigned before = runs_until_good(&standing);
    for (int offence = 0; offence < 100; offence++) {
        standing_revoke(&standing);
        unsigned runs = runs_until_good(&standing);
        assert_in_range(runs, before + (offence < 4), 10000);
        before = runs;
    }
}

static void one_trouble_that_many_meet_is_one_offence(void **state)
{
    struct standing once = {0}, often = {0};
    standing_revoke(&once);
    for (int i = 0; i < MAX_RIDERS; i++)
        standing_revoke(&often);
    assert_int_equal(runs_until_good(&often), runs_until_good(&once));
}

static void offences_are_forgiven_in_time(void **state)
{
    struct standing reformed = {0}, fresh = {0};
    for (int i = 0; i < 5; i++) {
        standing_revoke(&reformed);
        runs_until_good(&reformed);
    }
    for (int i = 0; i < 10000; i++)
        standing_reward(&reformed);
    standing_revoke(&reformed);
    standing_revoke(&fresh);
    assert_int_equal(runs_until_good(&reformed), runs_until_good(&fresh));
}

static void the_stall_limit_follows_the_load_within_bounds(void **state)
{
    struct sharing fast = used_to(100), busy = used_to(MILLISECONDS(3)), swamped = used_to(SECONDS(1));
    assert_in_range(sharing_stall_limit(&fast), MILLISECONDS(1), sharing_stall_limit(&busy) - 1);
    assert_in_range(sharing_stall_limit(&swamped), sharing_stall_limit(&busy), MILLISECONDS(100));
    assert_in_range(sharing_short_limit(&fast), 100, sharing_stall_limit(&fast) - 1);
}

static void a_distant_server_is_not_a_stalled_one(void **state)
{
    struct sharing sharing = {0};
    sharing_note_distance(&sharing, MILLISECONDS(15));
    assert_true(sharing_stall_limit(&sharing) > MILLISECONDS(30));
    assert_true(sharing_short_limit(&sharing) > MILLISECONDS(15));
}

static void a_slow_statement_is_not_taken_for_distance(void **state)
{
    struct sharing sharing = {0};
    sharing_note_distance(&sharing, MILLISECONDS(200));
    assert_true(sharing_short_limit(&sharing) < MILLISECONDS(10));
}

static void rides_are_deep_only_for_cheap_requests(void **state)
{
    struct sharing cheap = {0}, costly = {0};
    for (int i = 0; i < 100; i++) {
        sharing_note_batch(&cheap, 160, 16);
        sharing_note_batch(&costly, MILLISECONDS(16), 16);
    }
    sharing_note_batch(&cheap, MILLISECONDS(20), 16); /* it lost its core */
    assert_int_equal(sharing_depth(&cheap, 1000, true), MAX_RIDERS);
    assert_int_equal(sharing_depth(&cheap, 40, true), 10);
    assert_int_equal(sharing_depth(&cheap, 40, false), MAX_RIDERS);
    assert_int_equal(sharing_depth(&costly, 1000, false), 4);
}

static void forgiving_lifts_a_penalty_and_keeps_a_good_standing(void **state)
{
    struct standing standing = {0};
    standing_revoke(&standing);
    standing_forgive(&standing);
    assert_false(standing_is_good(&standing));
    standing_reward(&standing);
    standing_reward(&standing);
    standing_forgive(&standing);
    assert_true(standing_is_good(&standing));
}

static void the_depth_of_rides_follows_a_change_of_load(void **state)
{
    struct sharing sharing = {0};
    for (int i = 0; i < 100; i++)
        sharing_note_batch(&sharing, 0, 63);
    assert_int_equal(sharing_depth(&sharing, 1000, false), MAX_RIDERS);
    for (int i = 0; i < 100; i++)
        sharing_note_batch(&sharing, MILLISECONDS(8), 8);
    assert_int_equal(sharing_depth(&sharing, 1000, false), 4);
    for (int i = 0; i < 2000; i++)
        sharing_note_batch(&sharing, 30, 3);
    assert_int_equal(sharing_depth(&sharing, 1000, false), MAX_RIDERS);
}

static void an_express_ride_is_for_a_pool_that_turns_over_slowly(void **state)
{
    struct sharing sharing = {0};
    uint64_t now = SECONDS(10);
    sharing_note_turn(&sharing, now);
    assert_false(sharing_wants_express(&sharing, MILLISECONDS(1), now));
    assert_true(sharing_wants_express(&sharing, MILLISECONDS(50), now));
    assert_true(sharing_keeps_express(&sharing, 0, now + MILLISECONDS(200)));
    assert_false(sharing_keeps_express(&sharing, SECONDS(1), now));
    assert_false(sharing_keeps_express(&sharing, 0, now + SECONDS(1)));
    for (int i = 0; i < 1000; i++)
        sharing_note_turn(&sharing, now += 100);
    assert_false(sharing_wants_express(&sharing, MILLISECONDS(50), now));
    assert_false(sharing_keeps_express(&sharing, 0, now));
}

static unsigned spend_all(struct sharing *sharing, uint64_t now)
{
    unsigned riders = 0;
    while (riders < 1000000 && sharing_afford(sharing, 1, now))
        riders++;
    return riders;
}

static void the_budget_runs_out_and_returns_with_time_and_rides(void **state)
{
    struct sharing sharing = {0};
    uint64_t now = SECONDS(100);
    unsigned burst = spend_all(&sharing, now);
    assert_in_range(burst, MAX_RIDERS, 10000);
    assert_true(sharing_afford(&sharing, 0, now));
    for (int i = 0; i < 1000; i++)
        sharing_note_ride(&sharing);
    assert_in_range(spend_all(&sharing, now), 1, 100);
    assert_int_equal(spend_all(&sharing, now + SECONDS(3600)), burst);
}

static void a_refusal_costs_nothing(void **state)
{
    struct sharing refused = {0}, untouched = {0};
    assert_false(sharing_afford(&refused, 100000, SECONDS(100)));
    assert_int_equal(spend_all(&refused, SECONDS(100)), spend_all(&untouched, SECONDS(100)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(standing_is_earned_quickly_and_kept),
        cmocka_unit_test(each_offence_costs_more_up_to_a_limit),
        cmocka_unit_test(one_trouble_that_many_meet_is_one_offence),
        cmocka_unit_test(offences_are_forgiven_in_time),
        cmocka_unit_test(the_stall_limit_follows_the_load_within_bounds),
        cmocka_unit_test(a_distant_server_is_not_a_stalled_one),
        cmocka_unit_test(a_slow_statement_is_not_taken_for_distance),
        cmocka_unit_test(rides_are_deep_only_for_cheap_requests),
        cmocka_unit_test(forgiving_lifts_a_penalty_and_keeps_a_good_standing),
        cmocka_unit_test(the_depth_of_rides_follows_a_change_of_load),
        cmocka_unit_test(an_express_ride_is_for_a_pool_that_turns_over_slowly),
        cmocka_unit_test(the_budget_runs_out_and_returns_with_time_and_rides),
        cmocka_unit_test(a_refusal_costs_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
