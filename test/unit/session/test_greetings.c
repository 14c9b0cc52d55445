#include <stdio.h>

#include "session/greetings.h"
#include "sets.h"

#define PLAIN "TimeZone=UTC;application_name="

static struct greetings greetings;

static void start(void)
{
    static bool started;
    if (!started)
        greetings_init(&greetings);
    started = true;
    greetings_set_plain(&greetings, NULL);
    greetings_set_plain(&greetings, set_of(PLAIN));
}

static void learn(const char *startup, const char *settings, const char *reported)
{
    greetings_learn(&greetings, set_of(startup), (struct greeting){set_of(settings), set_of(reported)});
}

static bool knows(const char *startup)
{
    struct greeting greeting;
    bool found = greetings_find(&greetings, set_of(startup), &greeting);
    if (found) {
        kept(greeting.settings);
        kept(greeting.reported);
    }
    return found;
}

static void expect(const char *startup, const char *settings, const char *reported)
{
    struct greeting greeting;
    assert_true(greetings_find(&greetings, set_of(startup), &greeting));
    assert_set(kept(greeting.settings), settings);
    assert_set(kept(greeting.reported), reported);
}

static void a_greeting_is_known_once_a_server_has_given_it(void **state)
{
    start();
    expect("", "", PLAIN);
    assert_false(knows("timezone=cet"));
    learn("timezone=cet", "timezone=CET", "TimeZone=CET;application_name=");
    expect("timezone=cet", "timezone=CET", "TimeZone=CET;application_name=");
    assert_false(knows("timezone=cet;work_mem=1"));
}

static void a_plain_application_name_needs_no_server(void **state)
{
    start();
    expect("application_name=a", "application_name=a", PLAIN "a");
    learn("b=1;application_name=first", "b=1;application_name=first", PLAIN "first");
    expect("b=1", "b=1", PLAIN);
    expect("b=1;application_name=second", "b=1;application_name=second", PLAIN "second");
    assert_false(knows("b=2;application_name=a"));
}

static void a_name_that_the_server_would_change_needs_one(void **state)
{
    char startup[100];
    start();
    assert_false(knows("application_name=\xc3\xa9"));
    assert_false(knows("application_name=a\tb"));
    for (int length = 63; length <= 64; length++) {
        snprintf(startup, sizeof startup, "application_name=%0*d", length, 0);
        assert_int_equal(knows(startup), length == 63);
    }
}

static void a_changed_server_voids_what_was_learnt(void **state)
{
    start();
    learn("a=1", "a=1", PLAIN);
    greetings_set_plain(&greetings, set_of(PLAIN));
    assert_true(knows("a=1"));
    greetings_set_plain(&greetings, set_of("TimeZone=CET"));
    assert_false(knows("a=1"));
    greetings_set_plain(&greetings, NULL);
    assert_false(knows("") || knows("application_name=a"));
}

static void a_guess_repeats_the_parameters_and_is_not_kept(void **state)
{
    struct greeting greeting;
    start();
    assert_true(greetings_guess(&greetings, set_of("a=1;timezone=cet"), &greeting));
    assert_set(kept(greeting.settings), "a=1;timezone=cet");
    assert_set(kept(greeting.reported), "TimeZone=cet;application_name=");
    assert_false(knows("a=1;timezone=cet"));
    greetings_set_plain(&greetings, NULL);
    assert_false(greetings_guess(&greetings, NULL, &greeting));
}

static void the_oldest_greetings_make_room(void **state)
{
    start();
    for (int i = 0; i < 2000; i++) {
        char startup[20];
        snprintf(startup, sizeof startup, "a=%d", i);
        learn(startup, startup, PLAIN);
    }
    assert_false(knows("a=0"));
    assert_true(knows("a=1000") && knows("a=1999") && knows(""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_greeting_is_known_once_a_server_has_given_it),
        cmocka_unit_test(a_plain_application_name_needs_no_server),
        cmocka_unit_test(a_name_that_the_server_would_change_needs_one),
        cmocka_unit_test(a_changed_server_voids_what_was_learnt),
        cmocka_unit_test(a_guess_repeats_the_parameters_and_is_not_kept),
        cmocka_unit_test(the_oldest_greetings_make_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
