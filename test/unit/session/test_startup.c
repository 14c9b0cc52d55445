#include <ctype.h>

#include "../seeded.h"
#include "session/startup.h"
#include "sets.h"
#include "wire/writer.h"

static struct startup startup;
static const char *ignored_name = "";

static bool ignored(const char *name, bool in_options)
{
    (void)in_options;
    return strcmp(name, ignored_name) == 0;
}

/* Returns the SQLSTATE. */
static const char *parse(struct bytes body)
{
    struct error error;
    startup_free(&startup);
    return startup_parse(&startup, body, ignored, &error) ? SQLSTATE_SUCCESS : error.code;
}

#define expect_code(literal, code) assert_string_equal(parse(BYTES(literal)), code)
#define expect_valid(literal) expect_code(literal, SQLSTATE_SUCCESS)
#define WITH_OPTIONS(literal) "user\0u\0options\0" literal "\0\0"

static void the_user_is_required_and_names_the_database(void **state)
{
    expect_valid("database\0d\0user\0u\0\0");
    assert_string_equal(startup.user, "u");
    assert_string_equal(startup.database, "d");
    assert_null(startup.settings);
    expect_valid("user\0u\0database\0\0\0");
    assert_string_equal(startup.database, "u");
    expect_code("\0", SQLSTATE_INVALID_AUTHORIZATION);
    expect_code("user\0\0database\0d\0\0", SQLSTATE_INVALID_AUTHORIZATION);
}

static void other_parameters_are_settings_or_extensions(void **state)
{
    expect_valid("user\0u\0TimeZone\0CET\0_pq_.a\0x\0timezone\0UTC\0a.b\0\0_pq_.b\0\0\0");
    assert_set(startup.settings, "a.b=;timezone=UTC");
    assert_int_equal(startup.extension_count, 2);
    assert_bytes_equal(buffer_bytes(&startup.extensions), BYTES("_pq_.a\0_pq_.b\0"));
}

static void replication_is_a_boolean_or_database(void **state)
{
    expect_valid("user\0u\0replication\0database\0\0");
    assert_true(startup.replication);
    expect_valid("user\0u\0replication\0TRUE\0\0");
    assert_true(startup.replication);
    expect_valid("user\0u\0replication\0off\0\0");
    assert_false(startup.replication);
    assert_null(startup.settings);
    expect_code("user\0u\0replication\0maybe\0\0", SQLSTATE_INVALID_PARAMETER_VALUE);
}

static void options_take_every_form_of_assignment(void **state)
{
    expect_valid(WITH_OPTIONS(" -c a=1\t-cb=x=y \n --Work-Mem=-1 -c d= -c e=a\\ b\\\\c -c a=2\\"));
    assert_set(startup.settings, "a=2;b=x=y;d=;e=a b\\c;work_mem=-1");
    expect_valid(WITH_OPTIONS("  "));
    assert_null(startup.settings);
}

static void options_without_a_value_are_refused(void **state)
{
    expect_code(WITH_OPTIONS("-c"), SQLSTATE_SYNTAX_ERROR);
    expect_code(WITH_OPTIONS("a=1"), SQLSTATE_SYNTAX_ERROR);
    expect_code(WITH_OPTIONS("-c a=b c"), SQLSTATE_SYNTAX_ERROR);
    expect_code(WITH_OPTIONS("-c %s"), SQLSTATE_SYNTAX_ERROR);
    assert_string_equal(startup.message, "-c %s requires a value");
    expect_code(WITH_OPTIONS("--a"), SQLSTATE_SYNTAX_ERROR);
    assert_string_equal(startup.message, "--a requires a value");
}

static void a_parameter_wins_over_options_wherever_it_stands(void **state)
{
    expect_valid("a\0own\0options\0-c a=x -c b=x -c c=x\0b\0own\0user\0u\0\0");
    assert_set(startup.settings, "a=own;b=own;c=x");
}

static void ignored_parameters_are_dropped(void **state)
{
    ignored_name = "a";
    expect_valid("a\0x\0" WITH_OPTIONS("-c a=x -c b=x"));
    assert_set(startup.settings, "b=x");
    ignored_name = "options";
    expect_valid(WITH_OPTIONS("nonsense"));
    assert_null(startup.settings);
    ignored_name = "";
}

static void any_value_passes_through_options_when_escaped(void **state)
{
    unsigned seed = 1;
    for (int round = 0; round < 2000; round++) {
        char value[30];
        pick_text(&seed, value, pick(&seed, sizeof value));
        struct buffer body = {0};
        buffer_append_bytes(&body, BYTES("user\0u\0options\0-c a="));
        for (const char *c = value; *c != '\0'; c++) {
            if (isspace((unsigned char)*c) || *c == '\\' || one_in(&seed, 8))
                put_byte(&body, '\\');
            put_byte(&body, *c);
        }
        buffer_append_bytes(&body, BYTES(" --b=1\0\0"));
        assert_string_equal(parse(buffer_bytes(&body)), SQLSTATE_SUCCESS);
        assert_ptr_equal(startup.settings, kept(settings_with(set_of("b=1"), "a", value)));
        buffer_free(&body);
        sets_release();
    }
}

static void a_packet_ends_exactly_at_its_terminator(void **state)
{
    struct bytes packet = BYTES(WITH_OPTIONS("-c a=b") "x");
    for (size_t size = 0; size <= packet.size; size++) {
        char *data = exact_copy(bytes_first(packet, size));
        assert_string_equal(parse((struct bytes){data, size}),
                            size == packet.size - 1 ? SQLSTATE_SUCCESS : SQLSTATE_PROTOCOL_VIOLATION);
        free(data);
    }
}

static void a_damaged_packet_gives_a_user_or_a_message(void **state)
{
    static const char typed[] = "\0 \\-=c%";
    struct bytes packet = BYTES("_pq_.x\0y\0replication\0no\0" WITH_OPTIONS("-c a=b\\ c --d-e=f"));
    unsigned seed = 2;
    for (int round = 0; round < 5000; round++) {
        char *data = exact_copy(packet);
        for (size_t edits = 1 + pick(&seed, 3); edits > 0; edits--)
            data[pick(&seed, packet.size)] = PICK(&seed, typed);
        bool valid = strcmp(parse((struct bytes){data, packet.size}), SQLSTATE_SUCCESS) == 0;
        assert_true(valid ? startup.user[0] != '\0' : startup.message[0] != '\0');
        free(data);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_user_is_required_and_names_the_database),
        cmocka_unit_test(other_parameters_are_settings_or_extensions),
        cmocka_unit_test(replication_is_a_boolean_or_database),
        cmocka_unit_test(options_take_every_form_of_assignment),
        cmocka_unit_test(options_without_a_value_are_refused),
        cmocka_unit_test(a_parameter_wins_over_options_wherever_it_stands),
        cmocka_unit_test(ignored_parameters_are_dropped),
        cmocka_unit_test(any_value_passes_through_options_when_escaped),
        cmocka_unit_test(a_packet_ends_exactly_at_its_terminator),
        cmocka_unit_test(a_damaged_packet_gives_a_user_or_a_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
