/* The bodies of functions and DO blocks. */
#include <stdlib.h>

#include "judge.h"

/* Of DO blocks inside bodies. */
enum {
    MAX_NESTING = 4
};

static bool in_setting_name(char c)
{
    return char_class_of(c) <= CHAR_HIGH || c == '.';
}

/* Takes the next run of characters that a setting's name can hold. */
static struct bytes take_run(struct bytes *text)
{
    while (text->size > 0 && !in_setting_name(text->data[0]))
        *text = bytes_after(*text, 1);
    size_t size = 0;
    while (size < text->size && in_setting_name(text->data[size]))
        size++;
    struct bytes run = bytes_first(*text, size);
    *text = bytes_after(*text, size);
    return run;
}

static bool is_custom_name(struct bytes name)
{
    bool part_starts = true;
    for (size_t i = 0; i < name.size; i++) {
        if (part_starts && char_class_of(name.data[i]) != CHAR_LETTER &&
            char_class_of(name.data[i]) != CHAR_HIGH)
            return false;
        part_starts = name.data[i] == '.';
    }
    return !part_starts && memchr(name.data, '.', name.size) != NULL;
}

static bool run_is(struct bytes run, const char *word)
{
    return spells(run.data, run.size, word);
}

/* Looks through text that may hold SQL, under any depth of quoting. */
static void judge_loose_text(struct judge *judge, struct bytes text)
{
    bool after_set = false, after_ddl = false;
    while (text.size > 0) {
        struct bytes run = take_run(&text);
        if (after_set && is_custom_name(run)) {
            uint32_t effects = judge->effects;
            judge_assignment(judge, run, SCOPE_SESSION);
            judge->effects = effects;
        }
        if (run_is(run, "grant") || run_is(run, "revoke") ||
            (after_ddl && (run_is(run, "role") || run_is(run, "user") || run_is(run, "group"))))
            judge->traits |= SQL_REDEFINES_SERVER;
        after_ddl = run_is(run, "create") || run_is(run, "alter") || run_is(run, "drop");
        if (judge->runs_dynamic_sql && after_ddl)
            judge->effects |= SQL_CHANGES_CATALOG;
        after_set = run_is(run, "set") || run_is(run, "set_config") || run_is(run, "pg_catalog.set_config") ||
                    (after_set && run_is(run, "session"));
    }
}

void judge_strings(struct judge *judge, struct span tokens)
{
    for (; !span_empty(tokens); tokens.at++) {
        if (tokens.at->kind != TOKEN_STRING)
            continue;
        char *value = token_decode(tokens.at, judge->dialect);
        judge_loose_text(judge, value ? bytes_of(value) : token_contents(tokens.at));
        free(value);
    }
}

static void run_dynamic_sql(struct judge *judge)
{
    judge->effects |= SQL_ANYTHING;
    judge->runs_dynamic_sql = true;
}

static void judge_unreadable(struct judge *judge, struct bytes source)
{
    run_dynamic_sql(judge);
    judge_loose_text(judge, source);
}

/* Any unreserved keyword can be a variable. */
static bool is_assignment(struct span statement)
{
    const struct token *next = peek(statement, 1);
    return token_is_symbol(next, ":=") || token_is_symbol(next, "=") || token_is_symbol(next, "[") ||
           token_is_symbol(next, "..") || next->kind == TOKEN_DOT;
}

/* What follows FOR x IN, RETURN QUERY or a cursor's FOR: any statement that gives rows, or an expression. */
static void judge_row_source(struct judge *judge, struct span source)
{
    if (is_assignment(source))
        return;
    if (token_is(peek(source, 0), "execute"))
        run_dynamic_sql(judge);
    else if (token_among(peek(source, 0), "explain show fetch"))
        judge_statement(judge, source);
}

/* PL/pgSQL cuts "INTO variables" out of a statement, wherever it stands, before SQL sees it. */
static struct span without_into(struct span statement)
{
    struct span rest = statement;
    while (!span_empty(rest) && !(rest.at > statement.at && token_is(rest.at, "into") &&
                                  !token_among(rest.at - 1, "insert merge")))
        rest.at++;
    struct token *into = rest.at;
    if (!take(&rest, "into"))
        return statement;
    take(&rest, "strict");
    for (;;) {
        if (take_name(&rest) == NULL && peek(rest, 0)->kind == TOKEN_PARAMETER)
            rest.at++;
        if (peek(rest, 0)->kind != TOKEN_COMMA)
            break;
        rest.at++;
    }
    size_t kept = (size_t)(rest.end - rest.at);
    memmove(into, rest.at, kept * sizeof *into);
    return (struct span){statement.at, into + kept};
}

struct block {
    bool declaring;
    bool opens_cursor;
    uint32_t cursor_effects; /* these count only if the cursor is not the function's own */
};

static void judge_declaration(struct judge *judge, struct span declaration)
{
    struct span cursor = span_from(declaration, "cursor");
    struct span with_for = span_from(cursor, "for");
    struct span with_is = span_from(cursor, "is");
    judge_row_source(judge, span_after(with_for.at < with_is.at ? with_for : with_is, 1));
    judge_query(judge, declaration, 0);
}

static void judge_simple_statement(struct judge *judge, struct block *block, struct span statement)
{
    const struct token *first = peek(statement, 0);
    struct span rest = statement;
    if (is_assignment(statement) || token_is(first, "end")) {
        judge_query(judge, statement, 0);
        return;
    }
    if (take_both(&rest, "return", "query")) {
        judge_row_source(judge, rest);
    } else if (token_is(first, "open")) {
        block->opens_cursor = true;
        judge_row_source(judge, span_after(span_from(statement, "for"), 1));
    } else if (token_among(first, "fetch move close")) {
        block->cursor_effects |= token_is(first, "close") ? SQL_RELEASES : SQL_BACKEND_BOUND;
        statement = without_into(statement);
    } else if (token_is(first, "execute")) {
        run_dynamic_sql(judge);
        statement = without_into(statement);
    } else if (token_is(first, "perform")) {
        *statement.at = (struct token){"select", strlen("select"), TOKEN_WORD, false};
    } else if (!token_among(first, "return raise assert exit continue")) {
        statement = token_is(first, "import") ? statement : without_into(statement);
        if (judge_statement(judge, statement))
            return;
    }
    judge_query(judge, statement, 0);
}

/* Takes the expression that ends at the word, and leaves the word. */
static struct span take_condition(struct judge *judge, struct span *rest, const char *word)
{
    struct span condition = {rest->at, span_from(*rest, word).at};
    rest->at = condition.end;
    judge_query(judge, condition, 0);
    return condition;
}

/* Takes a label, a compiler option or the head of a block, branch or loop, if one comes next. */
static bool take_head(struct judge *judge, struct block *block, struct span *rest)
{
    const struct token *first = peek(*rest, 0);
    bool label = token_is_symbol(first, "<<") || token_is_symbol(first, "#");
    bool starts_block = token_among(first, "declare begin");
    if (!label && !starts_block && (block->declaring || is_assignment(*rest)))
        return false;
    if (label) {
        *rest = span_after(*rest, 3);
    } else if (starts_block) {
        block->declaring = token_is(rest->at++, "declare");
    } else if (token_among(first, "if elsif elseif when")) {
        take_condition(judge, rest, "then");
    } else if (token_is(first, "case")) {
        take_condition(judge, rest, "when");
    } else if (token_among(first, "while for foreach")) {
        struct span condition = take_condition(judge, rest, "loop");
        if (token_is(first, "for"))
            judge_row_source(judge, span_after(span_from(condition, "in"), 1));
    } else if (token_among(first, "then else loop exception")) {
        rest->at++;
    } else {
        return false;
    }
    return true;
}

/* Every semicolon ends a statement here: PL/pgSQL may not notice a parenthesis that is left open. */
static void judge_plpgsql(struct judge *judge, struct span rest)
{
    struct block block = {0};
    while (!span_empty(rest)) {
        struct span statement = {rest.at, rest.at};
        while (statement.end < rest.end && statement.end->kind != TOKEN_SEMICOLON)
            statement.end++;
        rest = span_after((struct span){statement.end, rest.end}, 1);
        while (take_head(judge, &block, &statement))
            continue;
        if (block.declaring)
            judge_declaration(judge, statement);
        else
            judge_simple_statement(judge, &block, statement);
    }
    if (!block.opens_cursor)
        judge->effects |= block.cursor_effects;
}

static void judge_sql(struct judge *judge, struct span rest)
{
    while (!span_empty(rest)) {
        struct span statement = take_statement(&rest);
        if (!span_empty(statement) && !judge_statement(judge, statement))
            judge->effects |= SQL_ANYTHING;
    }
}

/* Returns false if, read this way, the source does not compile. */
static bool judge_reading(struct judge *judge, bool plpgsql, struct bytes source, bool backslash_escapes)
{
    judge->dialect.backslash_escapes = backslash_escapes;
    enum token_kind ending;
    struct span tokens = span_of_text(source, judge->dialect, &ending);
    if (ending == TOKEN_UNREADABLE) {
        judge_unreadable(judge, source);
    } else if (ending == TOKEN_END) {
        (plpgsql ? judge_plpgsql : judge_sql)(judge, tokens);
        if (judge->runs_dynamic_sql)
            judge_strings(judge, tokens);
    }
    free(tokens.at);
    return ending != TOKEN_UNFINISHED;
}

void judge_body(struct judge *judge, const char *language, struct bytes source)
{
    struct sql_dialect dialect = judge->dialect;
    bool was_in_body = judge->in_body;
    bool plpgsql = strcmp(language, "plpgsql") == 0;
    bool read = false;
    judge->in_body = true;
    if (++judge->nesting <= MAX_NESTING && (plpgsql || strcmp(language, "sql") == 0)) {
        /* A body is read under the standard_conforming_strings of the moment when it runs. */
        read = judge_reading(judge, plpgsql, source, false);
        if (memchr(source.data, '\\', source.size) != NULL)
            read |= judge_reading(judge, plpgsql, source, true);
    }
    if (!read)
        judge_unreadable(judge, source);
    judge->nesting--;
    judge->in_body = was_in_body;
    judge->dialect = dialect;
}

void judge_do(struct judge *judge, struct span rest)
{
    char name[SQL_NAME_SIZE] = "plpgsql";
    const struct token *code = NULL;
    for (; !span_empty(rest); rest.at++) {
        if (take(&rest, "language")) {
            if (span_empty(rest))
                break;
            struct token language = *rest.at;
            /* Seen as a quoted name, 'plpgsql' gives its contents, and fancier strings give no match. */
            if (language.kind == TOKEN_STRING)
                language.kind = TOKEN_QUOTED;
            token_name(&language, judge->dialect, name);
        } else if (rest.at->kind == TOKEN_STRING && code == NULL) {
            code = rest.at;
        }
    }
    bool ran_dynamic_sql = judge->runs_dynamic_sql;
    judge->runs_dynamic_sql = false;
    char *source = code ? token_decode(code, judge->dialect) : NULL;
    if (source != NULL)
        judge_body(judge, name, bytes_of(source));
    else
        judge_unreadable(judge, code ? token_contents(code) : bytes_of(""));
    free(source);
    if (judge->runs_dynamic_sql)
        judge->effects |= SQL_CHANGES_CATALOG;
    judge->runs_dynamic_sql |= ran_dynamic_sql;
    if (!judge->in_body)
        judge->effects |= SQL_CONTROLS_TRANSACTION | SQL_TEXT_MATTERS;
}
