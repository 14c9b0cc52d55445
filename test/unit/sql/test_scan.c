#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "generate.h"
#include "rows.h"
#include "sql/verdict.h"

static const struct sql_dialect usual;

/* From a block of exactly its size, so that the sanitizer sees any read past the end. */
static struct sql_shape scan(struct bytes text, struct sql_dialect dialect)
{
    char *copy = xmalloc(text.size);
    memcpy(copy, text.data, text.size);
    struct sql_shape shape = sql_scan((struct bytes){copy, text.size}, dialect);
    free(copy);
    return shape;
}

static bool alike(struct bytes a, struct bytes b)
{
    struct hash128 first = scan(a, usual).fingerprint;
    struct hash128 second = scan(b, usual).fingerprint;
    return first.low == second.low && first.high == second.high;
}

static void fingerprints_ignore_the_surface(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"SELECT a FROM t WHERE b = 1", "select/* x */A\nfrom T where B='two' -- three"},
        {"SELECT a IN (1)", "SELECT a IN (-1, 'b', NULL, $4, true, 1.5e3)"},
        {"SELECT a IN ($1::int)", "SELECT a IN ($1::int, $2::int, $3::int)"},
        {"SELECT ARRAY[1]", "SELECT ARRAY[1, 2, 3]"},
        {"SELECT (a, b) IN ((1, 2))", "SELECT (a, b) IN ((1, 2), (3, 4))"},
        {"INSERT INTO t VALUES (1, now(), DEFAULT) RETURNING a",
         "INSERT INTO t VALUES (1, now(), DEFAULT), (NULL, now(), DEFAULT), ('x', now(), DEFAULT) RETURNING "
         "a"},
        {"SELECT current_setting('app.a')", "SELECT current_setting('app.b', true)"},
        {"SELECT set_config('app.a', '1', true)", "SELECT set_config('app.a', '2', TRUE)"},
        {"SET LOCAL app.a = 1", "SET LOCAL app.a = '2'"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (!alike(bytes_of(pairs[i][0]), bytes_of(pairs[i][1])))
            fail_msg("unlike: %s", pairs[i][1]);
}

static void fingerprints_keep_what_matters(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"SELECT a b", "SELECT ab"},
        {"SELECT \"A\"", "SELECT \"a\""},
        {"SELECT \"for\" update", "SELECT for update"},
        {"SELECT t.true", "SELECT t.null"},
        {"SELECT a < b", "SELECT a > b"},
        {"SELECT (-1::t)", "SELECT (1::t)"},
        {"SELECT caf\xc3\xa9", "SELECT caf\xc3\x89"},
        {"SELECT current_setting('a.b')", "SELECT current_setting('Transaction_Read_Only')"},
        {"SELECT \"current_setting\"('a.b')", "SELECT \"current_setting\"($1)"},
        {"SELECT set_config('a.b', '1', true)", "SELECT set_config('a.b', '1', false)"},
        {"SELECT set_config('a.b', '1', true)", "SELECT set_config('timezone', '1', true)"},
        {"SELECT 'a'", "SELECT 'a"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (alike(bytes_of(pairs[i][0]), bytes_of(pairs[i][1])))
            fail_msg("alike: %s", pairs[i][1]);
}

static void rows_collapse_whatever_their_number(void **state)
{
    (void)state;
    struct buffer text = {0};
    const char *one = "INSERT INTO t (a, b, c) VALUES (0, 'x'::text, NULL)";
    buffer_printf(&text, "%s", one);
    for (int row = 0; row < 30000; row++)
        buffer_printf(&text, ",\n(%d, 'it''s %d'::text, %s)", row - 99, row, row % 3 ? "1.5" : "false");
    assert_true(alike(bytes_of(one), buffer_bytes(&text)));
    buffer_free(&text);
}

static void every_part_of_a_long_text_counts(void **state)
{
    (void)state;
    struct buffer text = {0};
    for (int column = 0; column < 9000; column++)
        buffer_printf(&text, "%s c%05d", column ? "," : "SELECT", column);
    char *changed = xstrdup(buffer_string(&text));
    for (size_t at = 7; at < buffer_size(&text); at += 8 * 97) {
        changed[at] = 'd';
        assert_false(alike(buffer_bytes(&text), bytes_of(changed)));
        changed[at] = 'C';
        assert_true(alike(buffer_bytes(&text), bytes_of(changed)));
    }
    free(changed);
    buffer_free(&text);
}

static void plain_begins_are_recognised(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        enum sql_form form;
        const char *spelling;
    } cases[] = {
        {"BEGIN", SQL_FORM_BEGIN},
        {" begin Work ; -- x", SQL_FORM_BEGIN},
        {"/* a */ BEGIN TRANSACTION;", SQL_FORM_BEGIN},
        {"start transaction;", SQL_FORM_START_TRANSACTION},
        {"START", SQL_FORM_OTHER},
        {"START WORK", SQL_FORM_OTHER},
        {"begin read only;", SQL_FORM_BEGIN, "BEGIN READ ONLY"},
        {"START TRANSACTION READ ONLY, ISOLATION LEVEL REPEATABLE READ NOT DEFERRABLE",
         SQL_FORM_START_TRANSACTION, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY NOT DEFERRABLE"},
        {"BEGIN ISOLATION LEVEL READ COMMITTED ISOLATION LEVEL READ UNCOMMITTED", SQL_FORM_BEGIN,
         "BEGIN ISOLATION LEVEL READ UNCOMMITTED"},
        {"BEGIN READ ONLY, READ WRITE", SQL_FORM_OTHER},
        {"BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY", SQL_FORM_OTHER},
        {"BEGIN, READ ONLY", SQL_FORM_OTHER},
        {"BEGIN READ ONLY,", SQL_FORM_OTHER},
        {"BEGIN READ ONLY READ ONLY READ ONLY READ ONLY READ ONLY READ ONLY READ ONLY READ ONLY",
         SQL_FORM_OTHER},
        {"BEGIN; END", SQL_FORM_OTHER},
        {"BEGIN /*", SQL_FORM_OTHER},
        {"\"begin\"", SQL_FORM_OTHER},
        {"ABORT", SQL_FORM_OTHER},
        {"", SQL_FORM_OTHER},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct sql_shape shape = scan(bytes_of(cases[i].text), usual);
        if (shape.form != cases[i].form)
            fail_msg("%s", cases[i].text);
        assert_string_equal(sql_begin_text(shape.modes), cases[i].spelling ? cases[i].spelling : "BEGIN");
    }
}

static void hints_are_comments(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        bool has_hint;
    } cases[] = {
        {"/* pgcarpool: primary */ SELECT 1", true},
        {"SELECT /* other */ /*pgcarpool:x,PRIMARY*/ 1", true},
        {"SELECT 1; -- pgcarpool: primary", true},
        {"SELECT 1 /**/ --\n--pgcarpool: primary\r\n", true},
        {"SELECT '/* pgcarpool: primary */'", false},
        {"SELECT $$/* pgcarpool: primary */$$, \"/* pgcarpool: primary */\"", false},
        {"/* see pgcarpool: primary */ SELECT 1", false},
        {"/* pgcarpool: primary_key */ SELECT 1", false},
        {"SELECT 1 /* pgcarpool: primary", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (sql_hint_has(sql_hint(bytes_of(cases[i].text), usual), "primary") != cases[i].has_hint)
            fail_msg("%s", cases[i].text);
}

static void statements_are_told_apart(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {" ; a ;; /* b; */ c ';'; -- d", "a |/* b; */ c ';'|"},
        {"$x$;$x$ \";\" -- ;\n;b", "$x$;$x$ \";\" -- ;\n|b|"},
        {"a; 'b; c", "a|'b; c|"},
        {"; /* */ ", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer found = {0};
        for (struct bytes rest = bytes_of(cases[i][0]), each; sql_next_statement(&rest, usual, &each);)
            buffer_printf(&found, "%.*s|", (int)each.size, each.data);
        assert_string_equal(buffer_string(&found), cases[i][1]);
        assert_true(sql_may_have_several(bytes_of(cases[i][0])));
        buffer_free(&found);
    }
    assert_false(sql_may_have_several(bytes_of("a ; ;\n")));
    assert_true(sql_is_rollback(bytes_of("/* x */ Abort WORK;"), usual));
    assert_false(sql_is_rollback(bytes_of("ROLLBACK; SELECT 1"), usual));
    assert_false(sql_is_rollback(bytes_of("ROLLBACK AND CHAIN"), usual));
}

static void time_literals_are_noticed(void **state)
{
    (void)state;
    static const struct {
        const char *literal;
        bool freezes;
    } cases[] = {
        {"'now'", true},        {"' NOW '", true},       {"'10:00 Yesterday'", true}, {"$$today$$", true},
        {"'[now,)'", true},     {"'{tomorrow}'", true},  {"E'no\\167'", true},        {"'n'\n'ow'", true},
        {"now()", false},       {"'snow'", false},       {"'nowhere'", false},        {"\"now\"", false},
        {"'it''s May'", false}, {"'' /* now */", false},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        char *text = xasprintf("SELECT %s%s", cases[i / 2].literal, i % 2 ? " FROM some_table" : "");
        if (scan(bytes_of(text), usual).has_time_literal != cases[i / 2].freezes)
            fail_msg("%s", text);
        free(text);
    }
}

/* Each way of using the name "risky" has an effect of its own, so that no difference can hide. */
static struct sql_catalog *revealing_catalog(void)
{
    static const char *const uses[][3] = {
        {"20001", "r", "BEGIN PERFORM lastval(); END"},
        {"20002", "i", "BEGIN PERFORM pg_advisory_lock(1); END"},
        {"20003", "u", "BEGIN LISTEN a; END"},
        {"20004", "d", "BEGIN PERFORM setseed(1); END"},
        {"20005", "=", "BEGIN PERFORM pg_advisory_unlock_all(); END"},
        {"20006", "c", "BEGIN COMMIT; END"},
        {"20007", "l", "BEGIN START TRANSACTION; END"},
    };
    struct sql_catalog_builder *builder = sql_catalog_begin();
    add_row(builder, "relation", "20000", "0", "risky", "");
    for (size_t i = 0; i < COUNT_OF(uses); i++) {
        add_function(builder, uses[i][0], uses[i][0], uses[i][2]);
        add_row(builder, "runs", "20000", uses[i][0], uses[i][1], "");
    }
    add_function(builder, "20010", "risky", "BEGIN NOTIFY a; END");
    add_function(builder, "20011", "minus", "BEGIN PERFORM pg_backend_pid(); END");
    add_row(builder, "operator", "20012", "20011", "-", "");
    return sql_catalog_finish(builder);
}

/* Returns whether the pair put the contract to the test. */
static bool check_contract(struct buffer texts[2], const struct sql_catalog *catalog)
{
    if (!alike(buffer_bytes(&texts[0]), buffer_bytes(&texts[1])))
        return false;
    struct sql_verdict verdicts[2];
    for (int i = 0; i < 2; i++)
        sql_judge(buffer_bytes(&texts[i]), usual, catalog, &verdicts[i]);
    bool cacheable = !(verdicts[0].effects & verdicts[1].effects & SQL_TEXT_MATTERS);
    if (cacheable && verdicts[0].effects != verdicts[1].effects)
        fail_msg("%x: %s\n%x: %s", verdicts[0].effects, buffer_string(&texts[0]), verdicts[1].effects,
                 buffer_string(&texts[1]));
    for (int i = 0; i < 2; i++) {
        if (cacheable)
            assert_int_equal(
                verdicts[i].setting_count + verdicts[i].name_parameter_count + verdicts[i].command_count, 0);
        sql_verdict_free(&verdicts[i]);
    }
    return cacheable;
}

static void equal_fingerprints_have_equal_effects(void **state)
{
    (void)state;
    struct sql_catalog *catalog = revealing_catalog();
    unsigned tested[2] = {0};
    for (unsigned seed = 0; seed < 40000; seed++) {
        bool valid = seed % 4 == 0;
        struct buffer texts[2] = {0};
        for (unsigned i = 0; i < 2; i++)
            (valid ? generate_statements : generate_jumble)(&texts[i],
                                                            (struct choices){{seed}, {2 * seed + i}});
        tested[valid] += check_contract(texts, catalog);
        buffer_free(&texts[0]);
        buffer_free(&texts[1]);
    }
    assert_true(tested[0] > 3000 && tested[1] > 3000);
    sql_catalog_unref(catalog);
}

/* Every prefix, in every dialect, at top level and as a body. */
static void text_may_be_cut_anywhere(void **state)
{
    (void)state;
    const struct sql_dialect dialects[] = {usual, sql_dialect_of("SJIS", "UTF8", "off")};
    for (unsigned seed = 0; seed < 300; seed++) {
        struct buffer whole = {0};
        generate_statements(&whole, (struct choices){{seed}, {seed}});
        generate_fragments(&whole, seed);
        for (size_t size = 0; size <= buffer_size(&whole) && size < 200; size++) {
            struct bytes prefix = bytes_first(buffer_bytes(&whole), size);
            char *block = xasprintf("DO $do$ %.*s $do$", (int)size, prefix.data);
            struct sql_verdict verdict;
            scan(prefix, dialects[seed % 2]);
            sql_judge(prefix, dialects[seed % 2], NULL, &verdict);
            sql_verdict_free(&verdict);
            sql_judge(bytes_of(block), dialects[seed % 2], NULL, &verdict);
            assert_false(sql_is_read(verdict.effects));
            sql_verdict_free(&verdict);
            free(block);
        }
        buffer_free(&whole);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fingerprints_ignore_the_surface),
        cmocka_unit_test(fingerprints_keep_what_matters),
        cmocka_unit_test(rows_collapse_whatever_their_number),
        cmocka_unit_test(every_part_of_a_long_text_counts),
        cmocka_unit_test(plain_begins_are_recognised),
        cmocka_unit_test(hints_are_comments),
        cmocka_unit_test(statements_are_told_apart),
        cmocka_unit_test(time_literals_are_noticed),
        cmocka_unit_test(equal_fingerprints_have_equal_effects),
        cmocka_unit_test(text_may_be_cut_anywhere),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    buffer_release_spares();
    return failures;
}
