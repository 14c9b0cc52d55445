/* The generated SQL, run by a model of a backend's settings that knows only these statements. */
#include "../seeded.h"
#include "session/script.h"
#include "sets.h"

struct backend {
    struct script script;
    const struct settings *settings;
    bool identity_first;
    const struct settings *wanted;
};

static bool take(const char **sql, const char *text)
{
    bool found = strncmp(*sql, text, strlen(text)) == 0;
    if (found)
        *sql += strlen(text);
    return found;
}

/* Accepts only what reads the same in every encoding and under every string syntax. */
static char *take_literal(const char **sql)
{
    bool escapes = take(sql, "E");
    assert_true(take(sql, "'"));
    char *text = xcalloc(1, strlen(*sql) + 1), *end = text;
    while (!take(sql, "'")) {
        if (escapes && take(sql, "\\x")) {
            assert_true(strspn(*sql, "0123456789abcdef") >= 2);
            *end++ = (char)strtol((char[]){(*sql)[0], (*sql)[1], '\0'}, NULL, 16);
            *sql += 2;
        } else {
            assert_true(**sql >= ' ' && **sql <= '~' && **sql != '\\');
            *end++ = *(*sql)++;
        }
    }
    return text;
}

static void store(struct backend *backend, const char *name, const char *value)
{
    backend->settings = kept(settings_with(backend->settings, name, value));
}

static bool same_value(const struct settings *a, const struct settings *b, const char *name)
{
    const char *first = settings_get(a, name), *second = settings_get(b, name);
    return first && second ? strcmp(first, second) == 0 : first == second;
}

/* Who sets a setting decides whether it is allowed. */
static void assign(struct backend *backend, const char *name, const char *value)
{
    const struct settings *setter = backend->identity_first ? backend->wanted : NULL;
    if (strcmp(name, SESSION_AUTHORIZATION) == 0)
        store(backend, ROLE, NULL);
    else if (strcmp(name, ROLE) != 0)
        assert_true(same_value(backend->settings, setter, ROLE) &&
                    same_value(backend->settings, setter, SESSION_AUTHORIZATION));
    store(backend, name, value);
}

/* The server quotes each element of search_path as it would an identifier. */
static void put_element(struct buffer *value, const char *element)
{
    bool bare = element[0] > '9' &&
                element[strspn(element, "abcdefghijklmnopqrstuvwxyz_0123456789")] == '\0' &&
                strcmp(element, "user") != 0 && strcmp(element, "time") != 0;
    buffer_printf(value, bare ? "%s%s" : "%s\"%s\"", buffer_size(value) > 0 ? ", " : "", element);
}

static void run_set(struct backend *backend, const char **sql)
{
    char *name = xmemdup(*sql, strcspn(*sql, "\""));
    assert_true(strlen(name) < 64 && take(sql, name) && take(sql, "\" = "));
    bool list = strcmp(name, "search_path") == 0;
    struct buffer value = {0};
    do {
        char *element = take_literal(sql);
        if (list)
            put_element(&value, element);
        else
            buffer_printf(&value, "%s", element);
        free(element);
    } while (list && take(sql, ", "));
    assign(backend, name, buffer_string(&value));
    buffer_free(&value);
    free(name);
}

static void run_set_config(struct backend *backend, const char **sql)
{
    char *name = take_literal(sql);
    assert_true(take(sql, ", "));
    char *value = take_literal(sql);
    assert_true(take(sql, ", false)"));
    assign(backend, name, value);
    free(name);
    free(value);
}

static void reset_all(struct backend *backend)
{
    const struct settings *before = backend->settings;
    backend->settings = NULL;
    store(backend, ROLE, settings_get(before, ROLE));
    store(backend, SESSION_AUTHORIZATION, settings_get(before, SESSION_AUTHORIZATION));
}

static void run(struct script *script, const char *sql, bool constant)
{
    struct backend *backend = CONTAINER_OF(script, struct backend, script);
    if (take(&sql, "SET SESSION AUTHORIZATION DEFAULT")) {
        assign(backend, SESSION_AUTHORIZATION, NULL);
    } else if (take(&sql, "RESET ALL")) {
        reset_all(backend);
    } else if (take(&sql, "RESET ")) {
        /* Resetting any other by name may need a privilege. */
        assert_non_null(strstr("ROLE application_name search_path default_transaction_read_only", sql));
        store(backend, sql, NULL);
        return;
    } else if (take(&sql, "SET \"")) {
        assert_false(constant);
        run_set(backend, &sql);
    } else {
        assert_true(take(&sql, "SELECT pg_catalog.set_config(") && !constant);
        run_set_config(backend, &sql);
    }
    assert_string_equal(sql, "");
}

static const struct settings *pick_settings(const struct settings *settings, unsigned *seed)
{
    static const char *const names[] = {
        ROLE,
        SESSION_AUTHORIZATION,
        APPLICATION_NAME,
        "search_path",
        "work_mem",
        "datestyle",
        "app.tenant",
        "app.\xc3\xa9\"; --",
        "default_transaction_read_only",
        "app.a_name_that_is_longer_than_an_identifier_may_be_in_postgresql",
    };
    static const char *const values[] = {
        NULL,  NULL,      "",        "a",  "a, b_2", "a,b", "\"$user\", public", "$user", "user",
        "a, ", "a, time", "\"A b\"", "1a", "it's",   "\\",  "\"$user\"x",
    };
    for (size_t left = pick(seed, 7); left > 0; left--) {
        char text[12];
        pick_text(seed, text, pick(seed, sizeof text));
        const char *value = one_in(seed, 5) ? text : PICK(seed, values);
        settings = kept(settings_with(settings, PICK(seed, names), value));
    }
    return settings;
}

static void a_script_leaves_exactly_the_wanted_settings(void **state)
{
    unsigned seed = 1;
    for (int round = 0; round < 5000; round++) {
        struct backend backend = {.script.run = run, .settings = pick_settings(NULL, &seed)};
        backend.wanted = pick_settings(one_in(&seed, 2) ? backend.settings : NULL, &seed);
        backend.identity_first = one_in(&seed, 2);
        script_change_settings(&backend.script, backend.settings, backend.wanted, backend.identity_first);
        assert_ptr_equal(backend.settings, backend.wanted);
        sets_release();
    }
}

static void literals_stay_text(void **state)
{
    unsigned seed = 2;
    for (int round = 0; round < 2000; round++) {
        char text[40];
        pick_text(&seed, text, pick(&seed, sizeof text));
        struct buffer sql = {0};
        sql_put_literal(&sql, bytes_of(text));
        const char *rest = buffer_string(&sql);
        char *read = take_literal(&rest);
        assert_string_equal(read, text);
        assert_string_equal(rest, "");
        free(read);
        buffer_free(&sql);
    }
}

static void identifiers_double_their_quotes(void **state)
{
    struct buffer sql = {0};
    sql_put_identifier(&sql, "A\"; b\\");
    assert_written(&sql, "\"A\"\"; b\\\"");
}

static struct buffer recorded;

static void record(struct script *script, const char *sql, bool constant)
{
    buffer_printf(&recorded, "%s;", sql);
}

static struct script recorder = {record};

static void only_differences_are_sent(void **state)
{
    script_change_settings(&recorder, set_of("role=r;a=1"), set_of("role=r;a=1"), false);
    assert_written(&recorded, "");
    script_change_settings(&recorder, set_of("a=1;b=1;application_name=x"), set_of("a=1;b=2"), false);
    assert_written(&recorded, "SET \"b\" = E'2';RESET application_name;");
}

static void half_a_datestyle_starts_from_the_default(void **state)
{
    script_change_settings(&recorder, set_of("datestyle=SQL, DMY"), set_of("datestyle=ISO"), false);
    assert_written(&recorded, "RESET ALL;SET \"datestyle\" = E'ISO';");
}

static void defaults_return_after_a_reset(void **state)
{
    const struct settings *defaults = set_of("a=1;role=r;session_authorization=s");
    script_restore_defaults(&recorder, defaults, NULL, false);
    assert_written(&recorded, "SET \"a\" = E'1';");
    script_restore_defaults(&recorder, defaults, "a", true);
    assert_written(&recorded, "SET LOCAL \"a\" = E'1';");
    script_restore_defaults(&recorder, defaults, "b", false);
    assert_written(&recorded, "");
    script_restore_defaults(&recorder, defaults, SESSION_AUTHORIZATION, false);
    assert_written(&recorded, "SET \"session_authorization\" = E's';SET \"role\" = E'r';");
}

static void a_switch_of_parsing_is_local_and_leaves_the_rest(void **state)
{
    script_switch_parsing(&recorder, set_of("search_path=a;work_mem=1"), set_of("timezone=UTC;role=r"));
    assert_written(&recorded, "SELECT pg_catalog.set_config(E'search_path', NULL, true);"
                              "SELECT pg_catalog.set_config(E'timezone', E'UTC', true);");
}

static void a_scrub_resets_the_identity_first_and_never_repeats_a_seed(void **state)
{
    script_scrub(&recorder);
    const char *sql = buffer_string(&recorded);
    assert_true(take(&sql, "SET SESSION AUTHORIZATION DEFAULT;RESET ROLE;RESET ALL;"));
    const char *seed = strstr(sql, "SET seed = 0.");
    assert_non_null(seed);
    char *first = xstrdup(seed);
    buffer_free(&recorded);
    script_reseed(&recorder);
    assert_string_not_equal(buffer_string(&recorded), first);
    buffer_free(&recorded);
    free(first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_script_leaves_exactly_the_wanted_settings),
        cmocka_unit_test(literals_stay_text),
        cmocka_unit_test(identifiers_double_their_quotes),
        cmocka_unit_test(only_differences_are_sent),
        cmocka_unit_test(half_a_datestyle_starts_from_the_default),
        cmocka_unit_test(defaults_return_after_a_reset),
        cmocka_unit_test(a_switch_of_parsing_is_local_and_leaves_the_rest),
        cmocka_unit_test(a_scrub_resets_the_identity_first_and_never_repeats_a_seed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
