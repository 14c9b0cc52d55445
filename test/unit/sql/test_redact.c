#include "../seeded.h"
#include "../testing.h"
#include "generate.h"
#include "sql/redact.h"
#include "util/utf8.h"

/* Only ever inside a literal or a comment, as are digits. */
#define SECRET "zq"

static const struct sql_dialect usual;

/* Also checks what holds for every text. */
static const char *redacted(struct bytes text, struct sql_dialect dialect)
{
    static char out[SQL_REDACTED_SIZE];
    char *copy = exact_copy(text);
    size_t size = sql_redact((struct bytes){copy, text.size}, dialect, out);
    free(copy);
    assert_int_equal(size, strlen(out));
    char *repaired = utf8_repaired(bytes_of(out));
    assert_string_equal(repaired, out);
    free(repaired);
    for (size_t i = 0; i < size; i++)
        assert_true((unsigned char)out[i] >= ' ');
    return out;
}

static void examples(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", ""},
        {" SELECT a,\n\tb /* x /* y */ z */FROM t -- w\n WHERE c=$1;", "SELECT a, b FROM t WHERE c=$1;"},
        {"SELECT 'a''b' || E'c\\'d' || $x$ $$ $x$ || U&'\\0041' || x'1f' || N'n'",
         "SELECT ? || ? || ? || ? || ? || N?"},
        {"SELECT 'a' -- c\n 'b'::text", "SELECT ?::text"},
        {"SELECT 1.5e-3 + 0xFF + 1_000.5_5 - f(-2) + t1.c2", "SELECT ? + ? + ? - f(?) + t1.c2"},
        {"UPDATE t SET a = true, b = c WHERE d IS NOT NULL AND NOT false",
         "UPDATE t SET a = ?, b = c WHERE d IS NOT NULL AND NOT ?"},
        {"SELECT f(1, 2, 3), a IN (1, 2, 3, 4, $5, '6'), g(1,2,3,4,b)",
         "SELECT f(?, ?, ?), a IN (?, ?, ?, ...), g(?,?,?, ...,b)"},
        {"SELECT \"caf\xc3\xa9\", \"a\nb\", \xff", "SELECT \"caf\xc3\xa9\", \"a\xef\xbf\xbd"
                                                   "b\", \xef\xbf\xbd"},
        {"ALTER ROLE r PASSWORD 'pw' LOGIN", "ALTER ROLE r PASSWORD ? LOGIN"},
        {"ALTER ROLE r PASSWORD \"pw\" LOGIN", "ALTER ROLE r PASSWORD ..."},
        {"create user r with password p-w", "create user r with password ..."},
        {"CREATE USER r IDENTIFIED BY pw", "CREATE USER r IDENTIFIED BY ..."},
        {"CREATE TABLE t (password text NOT NULL)", "CREATE TABLE t (password text NOT NULL)"},
        {"SET app.key = abc; SET a TO \"b\", c; SET a TO DEFAULT; SELECT d",
         "SET app.key = ?; SET a TO ?, ?; SET a TO DEFAULT; SELECT d"},
        {"ALTER ROLE r SET app.key = abc", "ALTER ROLE r SET app.key = ?"},
        {"DO $$ BEGIN PERFORM 1; END $$", "DO ?"},
        {"SELECT a, 'open", "SELECT a, ..."},
        {"SELECT a /* open", "SELECT a ..."},
        {"SELECT U&\"a\", 'b'", "SELECT ..."},
        {"SELECT 'one, ' two ', three'' four", "SELECT ? ..."},
        {"SELECT 'O'Brien and O'Neil'", "SELECT ? ..."},
        {"SELECT 'a\\' b \\' c'", "SELECT ? ..."},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(redacted(bytes_of(cases[i][0]), usual), cases[i][1]);
}

static void trail_bytes_are_not_taken_for_ascii(void **state)
{
    (void)state;
    struct sql_dialect sjis = sql_dialect_of("SJIS", "UTF8", "on");
    assert_string_equal(redacted(BYTES("SELECT \x95\x5c, E'\x95\x5c-', b"), sjis),
                        "SELECT \xef\xbf\xbd, ?, b");
    assert_string_equal(
        redacted(BYTES("SELECT E'\x81\x5f' a '"), sql_dialect_of("SHIFT_JIS_2004", NULL, NULL)), "...");
}

static void long_text_is_cut_between_characters(void **state)
{
    (void)state;
    for (int padding = 0; padding < 4; padding++) {
        struct buffer text = {0};
        buffer_printf(&text, "SELECT \"%*s", padding, "");
        for (int i = 0; i < SQL_REDACTED_SIZE; i++)
            buffer_printf(&text, "\xe2\x82\xac");
        buffer_printf(&text, "\"");
        const char *out = redacted(buffer_bytes(&text), usual);
        assert_in_range(strlen(out), SQL_REDACTED_SIZE - 8, SQL_REDACTED_SIZE - 1);
        assert_string_equal(out + strlen(out) - 4, " ...");
        buffer_free(&text);
    }
}

/* As a careful client would quote it for this dialect. */
static void put_secret(struct buffer *out, unsigned *seed, struct sql_dialect dialect)
{
    static const struct {
        const char *open, *close;
    } quotes[] = {{"'", "'"}, {"E'", "'"}, {"$$", "$$"}, {"$t$", "$t$"}, {"/* ", " */"}, {"--", "\n"}};
    static const char *const pieces[] = {SECRET, " zq ", "7", "'", "\\", "\"", "--", ";", ",", ")", " $ "};
    size_t kind = pick(seed, COUNT_OF(quotes));
    bool escapes = kind == 1 || (kind == 0 && dialect.backslash_escapes);
    buffer_printf(out, "%s", quotes[kind].open);
    for (size_t left = pick(seed, 8); left > 0; left--) {
        const char *piece = PICK(seed, pieces);
        if (piece[0] == '\'' && kind <= 1)
            piece = escapes && one_in(seed, 2) ? "\\'" : "''";
        else if (piece[0] == '\\' && escapes)
            piece = "\\\\";
        else if (one_in(seed, 6))
            piece = dialect.multibyte ? "\x95\x5c" : "\xc3\xa9";
        buffer_printf(out, "%s", piece);
    }
    buffer_printf(out, "%s", quotes[kind].close);
}

static void put_statement(struct buffer *out, unsigned seed, struct sql_dialect dialect)
{
    static const char *const words[] = {" select ", " a ", ", ",       "(",    ")",
                                        " = ",      ";",   " \"b'\" ", "::c ", "\n"};
    static const char *const numbers[] = {" 7 ", " 7.7e-7 ", " -7", " .7 ", " 0x7zq ", " 7_7 "};
    for (size_t left = 1 + pick(&seed, 10); left > 0; left--) {
        if (one_in(&seed, 4))
            buffer_printf(out, "%s", PICK(&seed, numbers));
        else
            put_secret(out, &seed, dialect);
        /* A string that goes on in the next line keeps the rules of its first part. */
        const char *word = PICK(&seed, words);
        buffer_printf(out, "%s%s", word, word[0] == '\n' ? "+" : "");
    }
}

static void expect_no_secret(struct bytes text, struct sql_dialect dialect)
{
    const char *out = redacted(text, dialect);
    if (strpbrk(out, SECRET "07") != NULL)
        fail_msg("%.*s\nbecame %s", (int)text.size, text.data, out);
}

/* Nor when the text breaks off, or is read under other settings than it was written for. */
static void no_literal_survives(void **state)
{
    (void)state;
    const struct sql_dialect dialects[] = {usual, sql_dialect_of("UTF8", "UTF8", "off"),
                                           sql_dialect_of("SJIS", "UTF8", "on"),
                                           sql_dialect_of("GBK", "UTF8", "off")};
    for (unsigned seed = 0; seed < 20000; seed++) {
        unsigned stream = seed;
        struct sql_dialect dialect = PICK(&stream, dialects);
        struct buffer text = {0};
        put_statement(&text, stream, dialect);
        expect_no_secret(buffer_bytes(&text), dialect);
        expect_no_secret(bytes_first(buffer_bytes(&text), pick(&stream, 1 + buffer_size(&text))), dialect);
        expect_no_secret(buffer_bytes(&text), PICK(&stream, dialects));
        buffer_free(&text);
    }
}

static void any_bytes_give_one_bounded_line_without_quotes(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < 5000; seed++) {
        struct buffer text = {0};
        unsigned stream = seed;
        size_t size = pick(&stream, 200);
        if (seed % 3 == 0)
            pick_bytes(&stream, buffer_extend(&text, size), size);
        else if (seed % 3 == 1)
            generate_fragments(&text, seed);
        else
            generate_statements(&text, (struct choices){{seed}, {seed}});
        const char *out =
            redacted(buffer_bytes(&text), seed % 2 ? usual : sql_dialect_of("JOHAB", NULL, "off"));
        assert_true(strchr(out, '\'') == NULL || strchr(out, '"') != NULL);
        buffer_free(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(examples),
        cmocka_unit_test(trail_bytes_are_not_taken_for_ascii),
        cmocka_unit_test(long_text_is_cut_between_characters),
        cmocka_unit_test(no_literal_survives),
        cmocka_unit_test(any_bytes_give_one_bounded_line_without_quotes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
