#include <limits.h>
#include <sys/param.h>

#include "../seeded.h"
#include "../testing.h"
#include "share.h"

enum {
    INSTANCES = 6
};

/* A census is three steps, and other instances may take any number of theirs in between. */
struct instance {
    struct share share;
    struct claim seen[INSTANCES];
    size_t seen_count;
    enum {
        TO_PUBLISH,
        TO_READ,
        TO_COUNT
    } next;
    int shown;
    int connections;
    bool is_running;
};

static struct instance instances[INSTANCES];
static uint64_t now;

static void take_step(struct instance *instance)
{
    now += MILLISECONDS(1);
    if (instance->next == TO_PUBLISH) {
        instance->shown = share_claim(&instance->share, instance->connections);
    } else if (instance->next == TO_READ) {
        instance->seen_count = 0;
        for (const struct instance *each = instances; each < instances + INSTANCES; each++) {
            if (each->is_running)
                instance->seen[instance->seen_count++] =
                    (struct claim){each->share.own.instance, each->share.own.budget, each->shown};
        }
    } else {
        instance->share.own.amount = instance->shown;
        share_count(&instance->share, instance->seen, instance->seen_count, now);
    }
    instance->next = (instance->next + 1) % 3;
}

static void start_or_crash(struct instance *instance, int budget, unsigned *stream)
{
    share_free(&instance->share);
    *instance = (struct instance){.is_running = !instance->is_running,
                                  .share.own = {1 + pick(stream, INT_MAX), budget}};
}

static int most_connections(void)
{
    int sum = 0;
    for (const struct instance *each = instances; each < instances + INSTANCES; each++)
        sum += MAX(each->connections, each->share.allowance);
    return sum;
}

static void act_at_random(unsigned *stream, int budget, bool may_come_or_go)
{
    struct instance *instance = &PICK(stream, instances);
    if (may_come_or_go && one_in(stream, 60))
        start_or_crash(instance, budget, stream);
    else if (instance->is_running && one_in(stream, 4))
        instance->connections = instance->share.allowance;
    else if (instance->is_running)
        take_step(instance);
}

static void check_division(int budget)
{
    int running = 0, least = INT_MAX, most = 0;
    for (const struct instance *each = instances; each < instances + INSTANCES; each++) {
        running += each->is_running;
        least = each->is_running ? MIN(least, each->share.allowance) : least;
        most = MAX(most, each->share.allowance);
    }
    assert_int_equal(most_connections(), running > 0 ? budget : 0);
    assert_true(most - least <= 1);
}

static void the_sum_stays_within_the_budget_and_ends_up_divided_evenly(void **state)
{
    for (unsigned seed = 0; seed < 200; seed++) {
        unsigned stream = seed;
        int budget = 1 + (int)pick(&stream, 40);
        for (int step = 0; step < 6000; step++) {
            now += step == 4000 ? CLAIM_GRACE : 0;
            act_at_random(&stream, budget, step < 3000);
            assert_in_range(most_connections(), 0, budget);
        }
        check_division(budget);
        for (struct instance *each = instances; each < instances + INSTANCES; each++) {
            share_free(&each->share);
            *each = (struct instance){0};
        }
    }
}

static void a_claim_that_has_vanished_counts_for_a_while(void **state)
{
    struct share share = {.own = {1, 10, 10}};
    struct claim twins[] = {{2, 10, 3}, {2, 10, 5}, {1, 10, 10}};
    share_count(&share, twins, COUNT_OF(twins), SECONDS(5));
    assert_int_equal(share.rival_count, 1);
    assert_int_equal(share.allowance, 5);
    share_count(&share, NULL, 0, SECONDS(5) + CLAIM_GRACE - 1);
    assert_int_equal(share.allowance, 5);
    share_lapse(&share);
    share_count(&share, NULL, 0, SECONDS(50));
    assert_int_equal(share.allowance, 5);
    share_count(&share, NULL, 0, SECONDS(50) + CLAIM_GRACE);
    assert_int_equal(share.allowance, 10);
    share_free(&share);
}

static void only_a_claim_in_its_exact_form_is_read(void **state)
{
    char text[CLAIM_TEXT_SIZE];
    struct claim read;
    claim_format((struct claim){UINT64_MAX, INT_MAX, INT_MAX - 1}, text);
    assert_true(claim_parse(text, &read));
    assert_true(read.instance == UINT64_MAX && read.budget == INT_MAX && read.amount == INT_MAX - 1);
    const char *others[] = {"",
                            CLAIM_PREFIX,
                            CLAIM_PREFIX " 1 1/1",
                            CLAIM_PREFIX " 0000000000000001 -1/1",
                            CLAIM_PREFIX " 0000000000000001 1/0",
                            CLAIM_PREFIX " 0000000000000001 1/1 ",
                            CLAIM_PREFIX " 0000000000000001 99999999999/1"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(claim_parse(others[i], &read));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_sum_stays_within_the_budget_and_ends_up_divided_evenly),
        cmocka_unit_test(a_claim_that_has_vanished_counts_for_a_while),
        cmocka_unit_test(only_a_claim_in_its_exact_form_is_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
