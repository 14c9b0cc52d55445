/* Finding one's way in a list of tokens. */
#include "judge.h"

/* Tokens take up to 16 bytes of memory for each byte of text. */
enum {
    MAX_TEXT_SIZE = 16 << 20
};

struct span span_of_text(struct bytes text, struct sql_dialect dialect, enum token_kind *ending)
{
    size_t capacity = 32;
    size_t count = 0;
    struct token *tokens = xmalloc(capacity * sizeof *tokens);
    if (text.size > MAX_TEXT_SIZE || lexer_refuses(text, dialect)) {
        *ending = TOKEN_UNREADABLE;
        return (struct span){tokens, tokens};
    }
    struct lexer lexer = lexer_over(text, dialect);
    while ((tokens[count] = lexer_next(&lexer)).kind > TOKEN_UNREADABLE) {
        if (++count == capacity) {
            capacity *= 2;
            tokens = xrealloc(tokens, capacity * sizeof *tokens);
        }
    }
    *ending = tokens[count].kind;
    return (struct span){tokens, tokens + count};
}

static size_t depth_after(const struct token *token, size_t depth)
{
    if (token->kind == TOKEN_OPEN)
        return depth + 1;
    return token->kind == TOKEN_CLOSE && depth > 0 ? depth - 1 : depth;
}

static bool creates_routine(struct span statement)
{
    if (!take(&statement, "create"))
        return false;
    take_both(&statement, "or", "replace");
    return take(&statement, "function") || take(&statement, "procedure");
}

/* Semicolons do not end a statement inside parentheses (CREATE RULE) or BEGIN ATOMIC ... END. The END of the
 * latter is the only one that stands where a statement would start. */
struct span take_statement(struct span *rest)
{
    struct span statement = {rest->at, rest->at};
    bool routine = creates_routine(*rest);
    bool atomic = false;
    size_t depth = 0;
    while (!span_empty(*rest)) {
        if (routine && !atomic && depth == 0 && take_both(rest, "begin", "atomic")) {
            atomic = !take(rest, "end");
        } else {
            const struct token *token = rest->at++;
            depth = depth_after(token, depth);
            if (token->kind == TOKEN_SEMICOLON && depth == 0) {
                if (!atomic)
                    break;
                atomic = !take(rest, "end");
            }
        }
        statement.end = rest->at;
    }
    return statement;
}

const struct token *take_name(struct span *span)
{
    if (!token_is_name(peek(*span, 0)))
        return NULL;
    while (peek(*span, 1)->kind == TOKEN_DOT && token_is_name(peek(*span, 2)))
        span->at += 2;
    return span->at++;
}

void take_group(struct span *span)
{
    if (peek(*span, 0)->kind != TOKEN_OPEN)
        return;
    size_t depth = 0;
    do
        depth = depth_after(span->at++, depth);
    while (depth > 0 && !span_empty(*span));
}

struct span span_from(struct span span, const char *word)
{
    while (!span_empty(span) && !token_is(span.at, word)) {
        if (span.at->kind == TOKEN_OPEN)
            take_group(&span);
        else
            span.at++;
    }
    return span;
}

bool token_among(const struct token *token, const char *words)
{
    if (token->kind != TOKEN_WORD)
        return false;
    for (const char *word = words; *word != '\0';) {
        size_t same = 0;
        while (same < token->size && word[same] == ascii_lower(token->text[same]))
            same++;
        const char *end = strchrnul(word + same, ' ');
        if (same == token->size && end == word + same)
            return true;
        word = end + (*end == ' ');
    }
    return false;
}
