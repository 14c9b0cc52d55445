#include "../seeded.h"
#include "session/readback.h"
#include "sets.h"
#include "wire/writer.h"

static struct readback readback;
static struct buffer query;

static void start(bool all_settings, const char *names, const char *held)
{
    readback_free(&readback);
    buffer_free(&query);
    readback.all_settings = all_settings;
    settings_add_all(&readback.names, set_of(names));
    readback_write_query(&readback, set_of(held), (struct name_hints){0}, &query);
}

static bool asks(const char *text)
{
    return strstr(buffer_string(&query), text) != NULL;
}

static bool add_row(const char *kind, const char *name, const char *value)
{
    const char *columns[] = {kind, name, value};
    struct buffer row = {0};
    put_u16(&row, COUNT_OF(columns));
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        put_value(&row, columns[i] ? bytes_of(columns[i]) : (struct bytes){0});
    bool known = readback_add_row(&readback, buffer_bytes(&row));
    buffer_free(&row);
    return known;
}

static const char *hex(struct buffer *out, const char *text)
{
    for (const char *c = text; c != NULL && *c != '\0'; c++)
        buffer_printf(out, "%02x", (unsigned char)*c);
    return text ? buffer_string(out) : NULL;
}

static void answer(const char *name, const char *value)
{
    struct buffer hex_name = {0}, hex_value = {0};
    assert_true(add_row("s", hex(&hex_name, name), hex(&hex_value, value)));
    buffer_free(&hex_name);
    buffer_free(&hex_value);
}

static const struct settings *result(const char *held)
{
    return kept(readback_settings(&readback, set_of(held), "login"));
}

static void named_settings_are_laid_over_those_held(void **state)
{
    start(false, "timezone=set", "a.b=1");
    assert_true(asks("E'timezone'") && !asks("a.b") && !asks("pg_show_all_settings"));
    answer("TimeZone", "CET");
    assert_set(result("a.b=1;timezone=UTC"), "a.b=1;timezone=CET");
}

static void the_full_list_replaces_those_held(void **state)
{
    start(true, "c.d=set;ext.x=set", "a.b=1;work_mem=1");
    assert_true(asks("pg_show_all_settings") && asks("E'a.b'") && asks("E'c.d'") && asks("E'role'") &&
                asks("E'session_authorization'"));
    answer("a.b", "");
    answer("c.d", NULL);
    answer("ext.x", "its default");
    answer("ext.x", NULL);
    answer("role", "none");
    answer("session_authorization", "login");
    answer("transaction_isolation", "read committed");
    answer("geqo", "off");
    assert_set(result("a.b=1;work_mem=1"), "a.b=;geqo=off");
}

static const struct settings *with_role(const char *asked, const char *held, const char *role)
{
    start(false, asked, held);
    answer(ROLE, role);
    return result(held);
}

static void no_role_is_a_setting_only_once_chosen(void **state)
{
    assert_set(with_role("role=" ASKED_AFTER_SET, "", "none"), "role=none");
    assert_set(with_role("role=" ASKED_AFTER_RESET, "role=none", "none"), "");
    assert_set(with_role("", "role=none", "none"), "role=none");
    assert_set(with_role("", "role=r", "none"), "");
    assert_set(with_role("", "", "r"), "role=r");
}

static void any_value_survives(void **state)
{
    unsigned seed = 1;
    for (int round = 0; round < 500; round++) {
        char value[40];
        pick_text(&seed, value, pick(&seed, sizeof value));
        start(false, "a=set", "");
        answer("a", value);
        assert_string_equal(settings_get(result(""), "a"), value);
        sets_release();
    }
}

static void other_rows_give_pins_statements_and_channels(void **state)
{
    start(false, "", "");
    assert_true(add_row("p", "1", "") && add_row("p", "4", "") && add_row("n", "12", ""));
    assert_true(add_row("q", "71", "") && add_row("c", "61", "") && add_row("c", "41", ""));
    assert_int_equal(readback.shared_statements, 12);
    assert_set(kept(settings_build(&readback.from_sql)), "71=");
    assert_set(kept(settings_build(&readback.channels)), "41=;61=");
    struct buffer reasons = {0};
    pins_describe(&reasons, readback.pins);
    assert_written(&reasons, "advisory lock, held cursor");
}

static void foreign_rows_are_refused(void **state)
{
    start(false, "", "");
    assert_false(add_row("x", "1", "") || add_row("pp", "1", "") || add_row(NULL, "1", "") ||
                 add_row("p", NULL, ""));
    struct bytes row = BYTES("\0\3\0\0\0\1p\0\0\0\0011\0\0\0\0");
    for (size_t size = 0; size <= row.size; size++) {
        assert_int_equal(readback.pins, 0);
        assert_int_equal(readback_add_row(&readback, bytes_first(row, size)), size == row.size);
    }
}

static const struct settings *guessed(struct bytes data, bool quoted)
{
    readback_free(&readback);
    readback_guess_from(&readback, data, quoted);
    return kept(settings_build(&readback.guesses));
}

static void custom_names_are_guessed_from_strings_and_values(void **state)
{
    assert_set(guessed(BYTES("SELECT s.f('App.Tenant', t.c, 'plain', '1.5', 'x.y"), true),
               "app.tenant=;x.y=");
    assert_set(guessed(BYTES("a.b"), true), "");
    assert_set(guessed(BYTES("\0\2\0\0\0\3a.b\0\0\0\3c.d"), false), "a.b=;c.d=");
}

static void only_what_is_wanted_is_asked(void **state)
{
    start(false, "", "a.b=1");
    assert_false(readback_wanted(&readback) || asks("SELECT"));
    readback.pins_asked = PIN_ADVISORY_LOCK;
    readback.channels_asked = true;
    assert_true(readback_wanted(&readback));
    readback_write_query(&readback, NULL, (struct name_hints){set_of("hint.a="), 0}, &query);
    assert_true(asks("pg_locks") && asks("UNLISTEN") && !asks("pg_cursor") && !asks("hint.a"));

    start(false, "", "");
    readback.guess_names = true;
    readback_write_query(&readback, NULL, (struct name_hints){set_of("hint.a="), 77}, &query);
    assert_true(asks("E'hint.a'") && asks("'77'"));
}

static void names_stay_text_in_the_query(void **state)
{
    start(false, "a.'%s\xe9=set", "");
    assert_true(asks("(E'a.\\x27%s\\xe9')"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(named_settings_are_laid_over_those_held),
        cmocka_unit_test(the_full_list_replaces_those_held),
        cmocka_unit_test(no_role_is_a_setting_only_once_chosen),
        cmocka_unit_test(any_value_survives),
        cmocka_unit_test(other_rows_give_pins_statements_and_channels),
        cmocka_unit_test(foreign_rows_are_refused),
        cmocka_unit_test(custom_names_are_guessed_from_strings_and_values),
        cmocka_unit_test(only_what_is_wanted_is_asked),
        cmocka_unit_test(names_stay_text_in_the_query),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
