/* The lexer and all that reads a statement. The input is a digit that chooses the dialect, and the text. */
#include <ctype.h>
#include <stdlib.h>

#include "../../src/sql/lexer.h"
#include "sql/ending.h"
#include "sql/redact.h"
#include "statements.h"
#include "util/utf8.h"

static const char catalog_rows[] = "relation|20000|0|t\n"
                                   "identity|20000|0\n"
                                   "relation|20001|0|u\n"
                                   "primary only|20001|0\n"
                                   "runs|20001|30000|iud\n"
                                   "function|30000|2|f\n"
                                   "source|30000|0|plpgsql|BEGIN DELETE FROM t; SET a.b = 1; END\n"
                                   "operator|40000|30000|===\n"
                                   "type|50000|0|d\n"
                                   "type runs|50000|30000|c\n";

static struct sql_dialect dialect_of(uint8_t digit)
{
    static const char *const encodings[] = {"UTF8", "SJIS", "JOHAB", "SHIFT_JIS_2004", "GBK", "LATIN1"};
    unsigned choice = (uint8_t)(digit - '0');
    return sql_dialect_of(encodings[choice / 2 % COUNT_OF(encodings)], choice & 16 ? "LATIN1" : "UTF8",
                          choice % 2 ? "off" : "on");
}

/* The inline short cuts find the same tokens as the general path. */
static void check_tokens(struct bytes text, struct sql_dialect dialect)
{
    struct lexer lexer = lexer_over(text, dialect);
    for (enum token_kind previous = TOKEN_END;;) {
        struct token token = lexer_next(&lexer);
        if (token.kind == TOKEN_END)
            return;
        expect(token.size > 0 && lies_within((struct bytes){token.text, token.size}, text));
        struct token general = lexer_general_token(token.text, lexer.end, dialect, previous);
        expect(general.kind == token.kind && general.size == token.size);
        previous = token.kind;
        char name[SQL_NAME_SIZE];
        if (token_is_name(&token))
            expect(token_name(&token, dialect, name) < SQL_NAME_SIZE);
        else if (token.kind == TOKEN_STRING)
            free(token_decode(&token, dialect));
    }
}

static void check_parts(struct bytes text, struct sql_dialect dialect)
{
    struct bytes rest = text, part;
    unsigned count = 0;
    for (; sql_next_statement(&rest, dialect, &part); count++)
        expect(part.size > 0 && lies_within(part, text));
    expect(count <= 1 || sql_may_have_several(text));

    struct bytes hint = sql_hint(text, dialect);
    expect(lies_within(hint, text));
    expect(hint.size == 0 || sql_scan(text, dialect).has_comment);
    for (rest = hint; sql_hint_next(&rest, &part);)
        expect(part.size > 0 && lies_within(part, hint));

    bool only_ends = sql_only_ends_transaction(text, dialect);
    expect(sql_starts_by_ending(text, dialect) || !only_ends);
    expect(!sql_is_rollback(text, dialect) || only_ends);
    sql_may_mean_now(text);
}

static struct buffer redacted(struct bytes text, struct sql_dialect dialect)
{
    struct buffer line = {0};
    char out[SQL_REDACTED_SIZE];
    size_t size = sql_redact(text, dialect, out);
    expect(size == strlen(out));
    for (struct bytes rest = {out, size}; rest.size > 0; rest = bytes_after(rest, utf8_character_size(rest)))
        expect(utf8_character_size(rest) > 0 && (uint8_t)rest.data[0] >= ' ');
    buffer_append(&line, out, size);
    return line;
}

/* A copy in which `change` has had each ASCII character of each token. */
static struct bytes changed(struct bytes text, struct sql_dialect dialect,
                            char (*change)(const struct token *token, const char *at))
{
    struct bytes copy = exact_bytes(text);
    struct lexer lexer = lexer_over(text, dialect);
    for (struct token token; (token = lexer_next(&lexer)).kind != TOKEN_END;) {
        const char *end = token.text + token.size;
        for (const char *at = token.text; at < end; at += sql_char_size(at, end, dialect)) {
            if (char_class_of(*at) != CHAR_HIGH)
                ((char *)copy.data)[at - text.data] = change(&token, at);
        }
    }
    return copy;
}

static char other_case(const struct token *token, const char *at)
{
    return (char)(token->kind == TOKEN_WORD && isalpha(*at) ? *at ^ ('a' ^ 'A') : *at);
}

/* Swapping pairs of characters keeps a dollar quote's tags alike, and makes no escape or prefix. */
static char other_value(const struct token *token, const char *at)
{
    bool is_value = token->kind == TOKEN_STRING || token->kind == TOKEN_NUMBER;
    return (char)(is_value && *at != '\0' && strchr("234567hijklm", *at) != NULL ? *at ^ 1 : *at);
}

static void check_same_shape(struct bytes text, struct bytes other, struct sql_dialect dialect,
                             const struct sql_catalog *catalog)
{
    struct hash128 a = sql_scan(text, dialect).fingerprint, b = sql_scan(other, dialect).fingerprint;
    if (a.low == b.low && a.high == b.high)
        check_judged_alike(text, other, dialect, catalog);
}

void fuzz_sql(struct bytes input)
{
    static struct sql_catalog *catalog;
    if (catalog == NULL)
        catalog = catalog_of_rows(BYTES(catalog_rows));
    struct sql_dialect dialect = dialect_of(take_byte(&input));
    check_tokens(input, dialect);
    check_parts(input, dialect);
    check_statement(input, dialect, catalog);

    struct bytes other = changed(input, dialect, other_case);
    check_same_shape(input, other, dialect, catalog);
    free_bytes(other);

    other = changed(input, dialect, other_value);
    check_same_shape(input, other, dialect, catalog);
    struct buffer shown = redacted(input, dialect), other_shown = redacted(other, dialect);
    expect_same("a redacted statement shows nothing of its literals", &shown, &other_shown);
    free_bytes(other);
}
