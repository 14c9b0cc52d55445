#include "../seeded.h"
#include "../testing.h"
#include "pool/meter.h"

static size_t bucket_of(uint64_t duration)
{
    struct histogram histogram = {0};
    histogram_note(&histogram, duration);
    assert_int_equal(histogram.sum, duration);
    size_t bucket = 0;
    while (histogram.buckets[bucket] == 0)
        bucket++;
    return bucket;
}

static void a_bound_belongs_to_its_bucket(void **state)
{
    assert_int_equal(bucket_of(0), 0);
    for (size_t i = 0; i < BUCKET_BOUNDS; i++) {
        assert_int_equal(bucket_of((uint64_t)bucket_bounds[i]), i);
        assert_int_equal(bucket_of((uint64_t)bucket_bounds[i] + 1), i + 1);
    }
    for (int bit = 31; bit < 64; bit++)
        assert_int_equal(bucket_of(UINT64_C(1) << bit), BUCKET_BOUNDS);
}

static void the_workers_tallies_add_up_to_one(void **state)
{
    struct tally whole = {0}, sum = {0}, parts[3] = {0};
    unsigned stream = 1;
    for (int i = 0; i < 10000; i++) {
        uint64_t duration = (uint64_t)1 << pick(&stream, 30);
        size_t timing = pick(&stream, TIMINGS), cause = pick(&stream, CAUSES);
        struct tally *both[] = {&whole, &PICK(&stream, parts)};
        for (size_t j = 0; j < COUNT_OF(both); j++) {
            histogram_note(&both[j]->timings[timing], duration);
            both[j]->errors[cause]++;
        }
    }
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        tally_add(&sum, &parts[i]);
    assert_memory_equal(&sum, &whole, sizeof sum);
}

static void a_code_goes_before_its_class(void **state)
{
    assert_int_equal(cause_of(SQLSTATE_PROTOCOL_VIOLATION), CAUSE_PROTOCOL);
    assert_int_equal(cause_of(SQLSTATE_CONNECTION_FAILURE), CAUSE_SERVER_UNAVAILABLE);
    assert_int_equal(cause_of(SQLSTATE_CANNOT_CONNECT_NOW), CAUSE_SERVER_UNAVAILABLE);
    assert_int_equal(cause_of(SQLSTATE_ADMIN_SHUTDOWN), CAUSE_OPERATOR);
    assert_int_equal(cause_of(SQLSTATE_INSUFFICIENT_PRIVILEGE), CAUSE_RULE);
    assert_int_equal(cause_of(SQLSTATE_SYNTAX_ERROR), CAUSE_OTHER);
    assert_int_equal(cause_of(""), CAUSE_OTHER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bound_belongs_to_its_bucket),
        cmocka_unit_test(the_workers_tallies_add_up_to_one),
        cmocka_unit_test(a_code_goes_before_its_class),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
