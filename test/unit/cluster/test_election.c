#include "../seeded.h"
#include "../testing.h"
#include "election.h"

#define PRIMARY(timeline)          \
    {                              \
        FOUND_PRIMARY, timeline, 7 \
    }
#define STANDBY(timeline)          \
    {                              \
        FOUND_STANDBY, timeline, 7 \
    }
#define STRANGER            \
    {                       \
        FOUND_PRIMARY, 9, 8 \
    }
#define DOWN       \
    {              \
        FOUND_DOWN \
    }
#define ELECT(lineage, ...) \
    elect(lineage, (struct candidate[]){__VA_ARGS__}, COUNT_OF(((struct candidate[]){__VA_ARGS__})))

static void the_higher_timeline_wins_and_a_tie_has_no_winner(void **state)
{
    assert_int_equal(ELECT(&(struct lineage){0}, PRIMARY(1), PRIMARY(2)), 1);
    assert_int_equal(ELECT(&(struct lineage){0}, PRIMARY(2), PRIMARY(2), PRIMARY(1)), NO_PRIMARY);
    assert_int_equal(ELECT(&(struct lineage){0}, PRIMARY(1), STANDBY(2)), NO_PRIMARY);
    assert_int_equal(ELECT(&(struct lineage){0}, PRIMARY(2), STANDBY(1)), 0);
}

static void a_deposed_primary_stays_so_while_any_host_is_missing(void **state)
{
    struct lineage lineage = {0};
    assert_int_equal(ELECT(&lineage, DOWN, PRIMARY(2)), 1);
    assert_int_equal(ELECT(&lineage, PRIMARY(1), DOWN), NO_PRIMARY);
    assert_int_equal(ELECT(&lineage, PRIMARY(1), {FOUND_NO_ENTRY}), NO_PRIMARY);
    assert_int_equal(ELECT(&lineage, PRIMARY(1), STANDBY(1)), 0);
}

static void nobody_is_elected_before_all_are_heard(void **state)
{
    assert_int_equal(ELECT(&(struct lineage){0}, PRIMARY(1), {FOUND_NOTHING_YET}), NO_PRIMARY);
}

static void another_system_prevails_only_when_it_has_replaced_every_host(void **state)
{
    assert_int_equal(ELECT(&(struct lineage){0}, STRANGER, PRIMARY(1)), NO_PRIMARY);
    struct lineage lineage = {0};
    assert_int_equal(ELECT(&lineage, STRANGER, PRIMARY(1), STANDBY(1)), 1);
    assert_int_equal(ELECT(&lineage, STRANGER, DOWN, DOWN), NO_PRIMARY);
    assert_int_equal(ELECT(&lineage, STRANGER, PRIMARY(1), {FOUND_STANDBY, 9, 8}), 1);
    assert_int_equal(ELECT(&lineage, STRANGER, {FOUND_STANDBY, 9, 8}, {FOUND_STANDBY, 9, 8}), 0);
}

static void check_outcome(const struct candidate *candidates, size_t count, int primary)
{
    for (size_t i = 0; i < count; i++) {
        const struct candidate *each = &candidates[i];
        assert_int_equal(each->role == HOST_PRIMARY, (int)i == primary);
        assert_int_equal(each->role == HOST_DOWN, each->finding == FOUND_DOWN);
        assert_int_equal(each->role == HOST_REFUSED, each->objection != OBJECTION_NONE);
        assert_true(each->role != HOST_REPLICA || each->finding == FOUND_STANDBY);
        if (primary == NO_PRIMARY || each->finding < FOUND_PRIMARY || (int)i == primary)
            continue;
        const struct candidate *winner = &candidates[primary];
        assert_int_equal(winner->finding, FOUND_PRIMARY);
        if (each->system != winner->system)
            assert_int_equal(each->role, HOST_REFUSED);
        else
            assert_true(each->timeline + (each->finding == FOUND_PRIMARY) <= winner->timeline);
    }
}

static void no_winner_has_a_rival_and_neither_order_nor_repetition_matters(void **state)
{
    for (unsigned seed = 0; seed < 2000; seed++) {
        unsigned stream = seed;
        size_t count = 1 + pick(&stream, 5);
        struct lineage lineage = {0}, mirrored_lineage = {0};
        for (int round = 0; round < 10; round++) {
            struct candidate candidates[5], mirrored[5];
            for (size_t i = 0; i < count; i++)
                mirrored[count - 1 - i] = candidates[i] =
                    (struct candidate){(enum finding)(FOUND_DOWN + pick(&stream, 4)), 1 + pick(&stream, 3),
                                       7 + one_in(&stream, 5)};
            int primary = elect(&lineage, candidates, count);
            check_outcome(candidates, count, primary);
            assert_int_equal(elect(&lineage, candidates, count), primary);
            elect(&mirrored_lineage, mirrored, count);
            for (size_t i = 0; i < count; i++)
                assert_int_equal(mirrored[count - 1 - i].role, candidates[i].role);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_higher_timeline_wins_and_a_tie_has_no_winner),
        cmocka_unit_test(a_deposed_primary_stays_so_while_any_host_is_missing),
        cmocka_unit_test(nobody_is_elected_before_all_are_heard),
        cmocka_unit_test(another_system_prevails_only_when_it_has_replaced_every_host),
        cmocka_unit_test(no_winner_has_a_rival_and_neither_order_nor_repetition_matters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
