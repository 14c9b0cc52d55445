#include "../testing.h"
#include "pool/advice.h"
#include "util/clock.h"

#define PERIOD SECONDS(60)
#define BUSY_SECOND                        \
    SECONDS(1),                            \
    {                                      \
        500, SECONDS(30), 500, SECONDS(20) \
    }

static const struct load_sample calm = {SECONDS(1), {500, SECONDS(9), 500}, .open = 12, .busy = 9};
static const struct load_sample full = {BUSY_SECOND, .waiting = 7, .open = 20, .busy = 20,
                                        .obstacle = OBSTACLE_SIZE};

static struct load_record record;
static struct advised_pool pool;

static int reset(void **state)
{
    record = (struct load_record){0};
    pool = (struct advised_pool){&record, .size = 20, .size_setting = "default_pool_size"};
    return 0;
}

static void observe(struct load_sample sample, int count)
{
    for (int i = 0; i < count; i++)
        load_record_add(&record, &sample, PERIOD);
}

static void check(struct advice advice, enum finding finding, const char *setting, const char *words)
{
    assert_string_equal(finding_name(advice.finding), finding_name(finding));
    assert_string_equal(advice.setting ? advice.setting : "", setting);
    if (strstr(buffer_string(&advice.text), words) == NULL)
        fail_msg("\"%s\" is not in \"%s\"", words, buffer_string(&advice.text));
    buffer_free(&advice.text);
}

static void check_steady(struct load_sample sample, enum finding finding, const char *setting,
                         const char *words)
{
    record = (struct load_record){0};
    observe(sample, 30);
    check(advise_on_pool(&pool), finding, setting, words);
}

static void without_traffic_it_does_not_guess(void **state)
{
    check(advise_on_pool(&pool), FINDING_QUIET, "", "0 transactions");
    check_steady((struct load_sample){SECONDS(1), {3}, .open = 1}, FINDING_QUIET, "", "30 s there were 90");
}

static void a_full_pool_is_too_small_unless_the_server_is_struggling(void **state)
{
    check_steady(full, FINDING_TOO_SMALL, "default_pool_size", "100% of the time, 7 at once and 40.0 ms");
    struct load_sample sample = full;
    sample.activity = (struct activity){1, 19, .running = 2};
    check_steady(sample, FINDING_TOO_SMALL, "default_pool_size", "from 20 to 27: on the server, only 2.0");
    sample.activity = (struct activity){1, 19, .running = 17};
    check_steady(sample, FINDING_SERVER_BOUND, "default_pool_size", "17 of the pool's backends");
    sample.activity = (struct activity){1, 20, .running = 2, .locked = 15};
    check_steady(sample, FINDING_SERVER_BOUND, "default_pool_size",
                 "75% of the pool's busy backends waited for locks");
    sample.activity = (struct activity){1, 20, .locked = 1, .on_disk = 15};
    check_steady(sample, FINDING_SERVER_BOUND, "default_pool_size", "the disk");
}

static void an_adaptive_pool_goes_by_its_trials(void **state)
{
    struct sizer sizer;
    sizer_init(&sizer, 0, 20);
    pool.sizer = &sizer;
    check_steady(full, FINDING_TOO_SMALL, "default_pool_size", "from 20 to 27");
    sizer.size = 8;
    sizer.reason = SIZED_FOR_BURSTS;
    check_steady(full, FINDING_RIGHT, "", "is 8 for now, as bursts");
    sizer.futile_size = 16;
    sizer.futile_gain = -0.12;
    check_steady(full, FINDING_SERVER_BOUND, "",
                 "with 16 connections in place of 8, throughput changed by -12%");
}

static void a_short_queue_for_rides_is_no_trouble(void **state)
{
    struct load_sample sample = full;
    sample.counts.rides = 450;
    check_steady(sample, FINDING_TOO_SMALL, "default_pool_size", "Raise");
    sample.counts.wait_time = SECONDS(1);
    check_steady(sample, FINDING_RIGHT, "", "90% of the requests");
}

static void idle_holders_are_blamed_only_if_they_hold_most_and_clients_wait(void **state)
{
    struct load_sample sample = full;
    sample.idle_in_transaction = 5;
    check_steady(sample, FINDING_TOO_SMALL, "default_pool_size", "Raise");
    sample.busy = 14;
    sample.pinned = 6;
    check_steady(sample, FINDING_PINS, "default_pool_size", "6.0 of the 20");
    sample.idle_in_transaction = 12;
    check_steady(sample, FINDING_IDLE_TRANSACTIONS, "idle_transaction_timeout", "12.0 of the 20");
    sample.waiting = 0;
    check_steady(sample, FINDING_RIGHT, "", "hardly waited");
}

static void a_pause_is_not_the_fault_of_the_size(void **state)
{
    struct load_sample sample = full;
    sample.is_disturbed = true;
    check_steady(sample, FINDING_RIGHT, "", "hardly waited");
}

static void a_new_queue_shows_at_once_and_an_old_one_is_forgotten(void **state)
{
    observe(calm, 100);
    observe(full, 1);
    check(advise_on_pool(&pool), FINDING_TOO_SMALL, "default_pool_size", "1% of the time");
    observe(calm, 1);
    check(advise_on_pool(&pool), FINDING_RIGHT, "", "500 transactions a second");
    observe(full, 30);
    observe(calm, 30);
    check(advise_on_pool(&pool), FINDING_TOO_SMALL, "default_pool_size", "Raise");
    observe(calm, 90);
    check(advise_on_pool(&pool), FINDING_RIGHT, "", "9.0 connections");
}

static void a_peak_counts_for_an_hour(void **state)
{
    pool.size = 100;
    observe((struct load_sample){SECONDS(1), .open = 60}, 1);
    observe(calm, 3600);
    check(advise_on_pool(&pool), FINDING_RIGHT, "", "hardly waited");
    observe(calm, 3600);
    check(advise_on_pool(&pool), FINDING_TOO_LARGE, "default_pool_size", "more than 12 of its 100");
    pool.size = 0;
    check(advise_on_pool(&pool), FINDING_TOO_LARGE, "default_pool_size", "default_pool_size to 24");
}

static void a_pool_whose_backends_wait_for_each_other_is_too_large(void **state)
{
    pool.size = 100;
    struct load_sample sample = {SECONDS(1), {500}, {1, 80, .locked = 70}, .open = 81, .busy = 81};
    check_steady(sample, FINDING_TOO_LARGE, "default_pool_size", "70 of the pool's 80");
}

static void reserved_slots_are_not_for_pools(void **state)
{
    check(advise_on_server(&(struct advised_server){2, 97, 100, 3}), FINDING_FITS, "", "leaves 0");
    check(advise_on_server(&(struct advised_server){2, 98, 100, 3}), FINDING_CAN_EXCEED, "max_db_connections",
          "takes 97");
    check(advise_on_server(&(struct advised_server){1, -1, 100, 3}), FINDING_CAN_EXCEED, "max_db_connections",
          "any number");
    check(advise_on_server(&(struct advised_server){1, 20}), FINDING_UNKNOWN_SERVER, "", "can open 20");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(without_traffic_it_does_not_guess, reset),
        cmocka_unit_test_setup(a_full_pool_is_too_small_unless_the_server_is_struggling, reset),
        cmocka_unit_test_setup(an_adaptive_pool_goes_by_its_trials, reset),
        cmocka_unit_test_setup(a_short_queue_for_rides_is_no_trouble, reset),
        cmocka_unit_test_setup(idle_holders_are_blamed_only_if_they_hold_most_and_clients_wait, reset),
        cmocka_unit_test_setup(a_pause_is_not_the_fault_of_the_size, reset),
        cmocka_unit_test_setup(a_new_queue_shows_at_once_and_an_old_one_is_forgotten, reset),
        cmocka_unit_test_setup(a_peak_counts_for_an_hour, reset),
        cmocka_unit_test_setup(a_pool_whose_backends_wait_for_each_other_is_too_large, reset),
        cmocka_unit_test(reserved_slots_are_not_for_pools),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
