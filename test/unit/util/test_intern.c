#include <pthread.h>

#include "../seeded.h"
#include "../testing.h"
#include "util/intern.h"

enum {
    THREADS = 4,
    CONTESTED = 6,
};

static const struct interned *intern_number(size_t number)
{
    return intern((struct bytes){(const char *)&number, sizeof number});
}

static void equal_strings_are_one_object(void **state)
{
    const struct bytes texts[] = {BYTES(""), BYTES("\0"), BYTES("a"), BYTES("a\0b"), BYTES("a\0c")};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const struct interned *first = intern(texts[i]);
        assert_bytes_equal(((struct bytes){first->data, first->size}), texts[i]);
        for (size_t j = 0; j < COUNT_OF(texts); j++) {
            const struct interned *second = intern(texts[j]);
            assert_int_equal(first == second, i == j);
            interned_unref(second);
        }
        assert_int_equal(first->references, 1);
        interned_unref(first);
    }
    interned_unref(interned_ref(NULL));
}

static void a_lone_string_equals_no_other(void **state)
{
    struct interned *alone = interned_alone(1);
    alone->data[0] = 'a';
    const struct interned *shared = intern(BYTES("a"));
    assert_ptr_not_equal(alone, shared);
    interned_unref(alone);
    interned_unref(shared);
}

static void strings_are_found_after_the_table_has_grown(void **state)
{
    static const struct interned *strings[5000];
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        strings[i] = intern_number(i);
    for (size_t i = 0; i < COUNT_OF(strings); i++) {
        assert_ptr_equal(intern_number(i), strings[i]);
        interned_unref(strings[i]);
        interned_unref(strings[i]);
    }
}

struct contender {
    pthread_t thread;
    unsigned seed;
    unsigned faults;
};

/* With so few strings, one thread often drops the last reference while another looks it up. */
static void *contend(void *argument)
{
    struct contender *contender = argument;
    for (int round = 0; round < 30000; round++) {
        size_t number = pick(&contender->seed, CONTESTED);
        const struct interned *first = intern_number(number), *second = intern_number(number);
        interned_unref(interned_ref(first));
        interned_unref(first);
        contender->faults += first != second || memcmp(second->data, &number, sizeof number) != 0;
        interned_unref(second);
    }
    return NULL;
}

static void threads_agree_and_leave_no_reference_behind(void **state)
{
    static struct contender contenders[THREADS];
    for (unsigned i = 0; i < THREADS; i++) {
        contenders[i].seed = i;
        assert_int_equal(pthread_create(&contenders[i].thread, NULL, contend, &contenders[i]), 0);
    }
    for (unsigned i = 0; i < THREADS; i++) {
        pthread_join(contenders[i].thread, NULL);
        assert_int_equal(contenders[i].faults, 0);
    }
    for (size_t number = 0; number < CONTESTED; number++) {
        const struct interned *string = intern_number(number);
        assert_int_equal(string->references, 1);
        interned_unref(string);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_strings_are_one_object),
        cmocka_unit_test(a_lone_string_equals_no_other),
        cmocka_unit_test(strings_are_found_after_the_table_has_grown),
        cmocka_unit_test(threads_agree_and_leave_no_reference_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
