/* Compares the lexer and the verdicts with PostgreSQL's own scanner and parser, from libpg_query. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>
#include <pg_query.h>

#include "generate.h"
#include "sql/judge.h"

enum {
    ORACLE_SQL_COMMENT = 275,
    ORACLE_C_COMMENT = 276,
};

static const struct sql_dialect usual;

static uint32_t read_varint(const uint8_t **at)
{
    uint32_t value = 0;
    for (int shift = 0;; shift += 7) {
        value |= (uint32_t)(**at & 0x7f) << shift;
        if (*(*at)++ < 0x80)
            return value;
    }
}

/* Collects where tokens start, from a protobuf ScanResult: field 2 repeats {1: start, 4: kind}. */
static void oracle_starts(PgQueryProtobuf scan, struct buffer *starts)
{
    const uint8_t *at = (const uint8_t *)scan.data;
    for (const uint8_t *end = at + scan.len; at < end;) {
        uint32_t field = read_varint(&at) >> 3;
        uint32_t size = read_varint(&at);
        if (field != 2)
            continue;
        uint32_t values[8] = {0};
        for (const uint8_t *token_end = at + size; at < token_end;) {
            field = read_varint(&at) >> 3;
            values[field % 8] = read_varint(&at);
        }
        if (values[4] != ORACLE_SQL_COMMENT && values[4] != ORACLE_C_COMMENT)
            buffer_printf(starts, " %u", values[1]);
    }
}

/* This build of the scanner returns comments as tokens, and does not continue a string across one. */
static bool oracle_differs_from_server(struct span tokens)
{
    for (; !span_empty(tokens); tokens.at++) {
        const struct token *token = tokens.at;
        if (token->kind == TOKEN_STRING && token->encoded && memmem(token->text, token->size, "--", 2) &&
            (memchr(token->text, '\n', token->size) || memchr(token->text, '\r', token->size)))
            return true;
    }
    return false;
}

static bool tokens_agree(const char *text)
{
    PgQueryScanResult scan = pg_query_scan(text);
    enum token_kind ending;
    struct span tokens = span_of_text(bytes_of(text), usual, &ending);
    bool comparable = scan.error == NULL && ending != TOKEN_UNREADABLE &&
                      !oracle_differs_from_server(tokens) &&
                      !(ending == TOKEN_UNFINISHED && strstr(text, "--"));
    if (comparable) {
        struct buffer expected = {0};
        struct buffer found = {0};
        oracle_starts(scan.pbuf, &expected);
        for (const struct token *token = tokens.at; token < tokens.end; token++) {
            buffer_printf(&found, " %td", token->text - text);
            if (token->kind == TOKEN_NUMBER && token->text[0] == '-')
                buffer_printf(&found, " %td", token->text + 1 - text);
            /* To the server, B'1''0' is two literals in a row and so a syntax error. */
            if (token->kind == TOKEN_STRING && strchr("bBxX", token->text[0]))
                comparable &= memmem(token->text + 2, token->size - 2, "''", 2) == NULL;
        }
        if (comparable &&
            (ending != TOKEN_END || !bytes_equal(buffer_bytes(&expected), buffer_bytes(&found))))
            fail_msg("%s\nexpected%s\nfound   %s", text, buffer_string(&expected), buffer_string(&found));
        buffer_free(&expected);
        buffer_free(&found);
    }
    free(tokens.at);
    pg_query_free_scan_result(scan);
    return comparable;
}

static void tokens_start_where_the_servers_do(void **state)
{
    (void)state;
    unsigned compared = 0;
    for (unsigned seed = 0; seed < 60000; seed++) {
        struct buffer text = {0};
        if (seed % 20 == 0)
            generate_statements(&text, (struct choices){{seed}, {seed}});
        else
            generate_fragments(&text, seed);
        compared += tokens_agree(buffer_string(&text));
        buffer_free(&text);
    }
    assert_true(compared > 15000);
}

static void check_boundaries(const char *text)
{
    PgQuerySplitResult split = pg_query_split_with_parser(text);
    enum token_kind ending;
    struct span tokens = span_of_text(bytes_of(text), usual, &ending);
    int count = 0;
    for (struct span rest = tokens; !span_empty(rest);) {
        struct span statement = take_statement(&rest);
        if (span_empty(statement))
            continue;
        if (count == split.n_stmts)
            fail_msg("too many statements in %s", text);
        const PgQuerySplitStmt *expected = split.stmts[count++];
        const char *end = statement.end < tokens.end ? statement.end->text : text + strlen(text);
        if (statement.at->text < text + expected->stmt_location ||
            end != text + expected->stmt_location + expected->stmt_len)
            fail_msg("statement %d is misplaced in %s", count, text);
    }
    assert_int_equal(count, split.n_stmts);
    free(tokens.at);
    pg_query_free_split_result(split);
}

static void check_effects(const char *text, const char *tree, unsigned *reads)
{
    static const struct {
        const char *node;
        uint32_t effects;
    } signs[] = {
        {"\"InsertStmt\"", SQL_WRITES},
        {"\"UpdateStmt\"", SQL_WRITES},
        {"\"DeleteStmt\"", SQL_WRITES},
        {"\"MergeStmt\"", SQL_WRITES},
        {"\"LockingClause\"", SQL_WRITES},
        {"\"LockStmt\"", SQL_WRITES},
        {"\"TruncateStmt\"", SQL_WRITES},
        {"\"is_from\":true", SQL_WRITES},
        {"\"intoClause\"", SQL_WRITES | SQL_TEMP_OBJECTS},
        {"\"CreateTableAsStmt\"", SQL_WRITES | SQL_TEMP_OBJECTS},
        {"\"NotifyStmt\"", SQL_NOTIFIES},
        {"\"nextval\"", SQL_WRITES | SQL_ADVANCES_SEQUENCE},
        {"\"TransactionStmt\"", SQL_CONTROLS_TRANSACTION},
    };
    static const char *const other_signs[] = {
        "\"VariableSetStmt\"", "\"set_config\"", "\"CopyStmt\"",       "\"DeclareCursorStmt\"",
        "\"CallStmt\"",        "\"RuleStmt\"",   "\"DeallocateStmt\"", "\"CreateFunctionStmt\"",
    };
    /* PREPARE only keeps its statement, and a definition only keeps its body. */
    if (strstr(tree, "\"PrepareStmt\"") || strstr(tree, "\"RuleStmt\"") ||
        strstr(tree, "\"CreateFunctionStmt\""))
        return;
    struct sql_verdict verdict;
    sql_judge(bytes_of(text), usual, NULL, &verdict);
    bool read = true;
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (strstr(tree, signs[i].node) && (verdict.effects & signs[i].effects) != signs[i].effects)
            fail_msg("%s is missed in %s", signs[i].node, text);
        read &= !strstr(tree, signs[i].node);
    }
    for (size_t i = 0; i < COUNT_OF(other_signs); i++)
        read &= !strstr(tree, other_signs[i]);
    if (!read && sql_is_read(verdict.effects))
        fail_msg("not a read: %s", text);
    if (read && !sql_is_read(verdict.effects & ~(uint32_t)SQL_BACKEND_BOUND))
        fail_msg("a read: %s", text);
    *reads += read;
    sql_verdict_free(&verdict);
}

static void verdicts_agree_with_the_parse_tree(void **state)
{
    (void)state;
    unsigned parsed = 0;
    unsigned reads = 0;
    for (unsigned seed = 0; seed < 20000; seed++) {
        struct buffer text = {0};
        generate_statements(&text, (struct choices){{seed}, {~seed}});
        PgQueryParseResult parse = pg_query_parse(buffer_string(&text));
        if (parse.error == NULL) {
            parsed++;
            check_boundaries(buffer_string(&text));
            check_effects(buffer_string(&text), parse.parse_tree, &reads);
        }
        pg_query_free_parse_result(parse);
        buffer_free(&text);
    }
    assert_true(parsed > 5000);
    assert_true(reads > 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tokens_start_where_the_servers_do),
        cmocka_unit_test(verdicts_agree_with_the_parse_tree),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    pg_query_exit();
    buffer_release_spares();
    return failures;
}
