#include "../seeded.h"
#include "../testing.h"
#include "cache/terms.h"
#include "util/clock.h"

static void hints_override_rules(void **state)
{
    static const struct config_rule rule = {.cache_ttl = SECONDS(7), .cache_swr = SECONDS(8)};
    static const struct {
        const struct config_rule *rule;
        const char *hint;
        uint64_t ttl;
        uint64_t swr;
        unsigned tags;
    } cases[] = {
        {NULL, ""},
        {NULL, "primary report=weekly"},
        {NULL, "cache ttl=30s swr=1min", SECONDS(30), SECONDS(60)},
        {NULL, " TTL=0.5,Cache\r\nprimary tag=a tag=user:7", MILLISECONDS(500), 0, 2},
        {NULL, "cache ttl=0"},
        {&rule, "", SECONDS(7), SECONDS(8)},
        {&rule, "cache tag=a", SECONDS(7), SECONDS(8), 1},
        {&rule, "cache ttl=250ms swr=0", MILLISECONDS(250), 0},
        {&rule, "nocache"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct slot_set tags = {0};
        struct cache_terms terms = cache_terms_of(cases[i].rule, bytes_of(cases[i].hint), &tags);
        assert_null(terms.problem);
        assert_int_equal(terms.ttl, cases[i].ttl);
        assert_int_equal(terms.swr, cases[i].swr);
        assert_int_equal(tags.count > 0, cases[i].tags > 0);
    }
}

static void a_hint_with_a_problem_caches_nothing(void **state)
{
    static const char *const pieces[] = {
        "cache ", "cache ", "ttl=", "ttl=1", "swr=", "tag=",
        "tag=x ", " ",      ",",    "s",     "ms",   "=",
        "-",      "1e999",  "nan",  "\xff",  "no",   "99999999999999999999999999999999999999",
    };
    unsigned stream = 1, good = 0, bad = 0;
    for (int round = 0; round < 20000; round++) {
        struct buffer hint = {0};
        for (size_t left = pick(&stream, 12); left > 0; left--)
            buffer_append_bytes(&hint, bytes_of(PICK(&stream, pieces)));
        char *exact = exact_copy(buffer_bytes(&hint));
        struct slot_set tags = {0};
        struct cache_terms terms = cache_terms_of(NULL, (struct bytes){exact, buffer_size(&hint)}, &tags);
        assert_true(terms.problem == NULL || terms.ttl == 0);
        assert_true(terms.ttl == 0 || strstr(buffer_string(&hint), "cache") != NULL);
        assert_true(terms.ttl <= SECONDS(INT32_MAX) && tags.count <= CONFIG_MAX_CACHE_TAGS);
        good += terms.ttl > 0;
        bad += terms.problem != NULL;
        free(exact);
        buffer_free(&hint);
    }
    assert_true(good > 0 && bad > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hints_override_rules),
        cmocka_unit_test(a_hint_with_a_problem_caches_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
