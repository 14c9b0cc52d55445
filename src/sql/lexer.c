#include "lexer.h"

#include <stdlib.h>

/* A run of operator characters is rescanned for each operator cut from it, so its length is bounded. */
enum {
    MAX_OPERATOR_RUN = 128
};

/* clang-format off */
const uint8_t sql_char_classes[256] = {
    [0 ... '\b'] = CHAR_OTHER, ['\t' ... '\r'] = CHAR_SPACE, [14 ... 31] = CHAR_OTHER, [' '] = CHAR_SPACE,
    ['0' ... '9'] = CHAR_DIGIT, ['A' ... 'Z'] = CHAR_LETTER, ['a' ... 'z'] = CHAR_LETTER, ['_'] = CHAR_LETTER,
    ['$'] = CHAR_DOLLAR, ['\''] = CHAR_QUOTE, ['"'] = CHAR_DOUBLE_QUOTE,
    ['('] = CHAR_OPEN, ['['] = CHAR_OPEN, [')'] = CHAR_CLOSE, [']'] = CHAR_CLOSE,
    [','] = CHAR_COMMA, [';'] = CHAR_SEMICOLON, ['.'] = CHAR_DOT, [':'] = CHAR_COLON,
    ['~'] = CHAR_OPERATOR, ['!'] = CHAR_OPERATOR, ['@'] = CHAR_OPERATOR, ['#'] = CHAR_OPERATOR,
    ['^'] = CHAR_OPERATOR, ['&'] = CHAR_OPERATOR, ['|'] = CHAR_OPERATOR, ['`'] = CHAR_OPERATOR,
    ['?'] = CHAR_OPERATOR, ['+'] = CHAR_OPERATOR, ['-'] = CHAR_OPERATOR, ['*'] = CHAR_OPERATOR,
    ['/'] = CHAR_OPERATOR, ['%'] = CHAR_OPERATOR, ['<'] = CHAR_OPERATOR, ['>'] = CHAR_OPERATOR,
    ['='] = CHAR_OPERATOR,
    ['\\'] = CHAR_OTHER, ['{'] = CHAR_OTHER, ['}'] = CHAR_OTHER, [127] = CHAR_OTHER,
    [128 ... 255] = CHAR_HIGH,
};
/* clang-format on */

static bool pair_at(const char *at, const char *end, const char *pair)
{
    return end - at >= 2 && at[0] == pair[0] && at[1] == pair[1];
}

static bool digit_at(const char *at, const char *end)
{
    return at < end && char_class_of(*at) == CHAR_DIGIT;
}

static const char *digits_end(const char *at, const char *end)
{
    while (digit_at(at, end))
        at++;
    return at;
}

static const char *line_end(const char *at, const char *end)
{
    while (at < end && *at != '\n' && *at != '\r')
        at++;
    return at;
}

static struct token block_comment(const char *start, const char *end)
{
    size_t depth = 0;
    for (const char *at = start; at < end;) {
        if (pair_at(at, end, "/*")) {
            depth++;
            at += 2;
        } else if (pair_at(at, end, "*/")) {
            at += 2;
            if (--depth == 0)
                return token_between(start, at, TOKEN_END);
        } else {
            at++;
        }
    }
    return token_between(start, end, TOKEN_UNFINISHED);
}

/* A string goes on, under the same rules, at a quote that follows it on a later line. */
static const char *continuing_quote(const char *at, const char *end)
{
    bool newline = false;
    while (at < end) {
        if (char_class_of(*at) == CHAR_SPACE) {
            newline |= *at == '\n' || *at == '\r';
            at++;
        } else if (pair_at(at, end, "--")) {
            at = line_end(at, end);
        } else {
            return newline && *at == '\'' ? at : NULL;
        }
    }
    return NULL;
}

static const char *unescaped_quote(const char *at, const char *end, struct sql_dialect dialect, bool *encoded)
{
    while (at < end && *at != '\'') {
        if (*at == '\\') {
            *encoded = true;
            if (++at == end)
                break;
        }
        at += char_class_of(*at) == CHAR_HIGH ? sql_char_size(at, end, dialect) : 1;
    }
    return at;
}

static bool has_escapes(const char *start, struct sql_dialect dialect)
{
    return *start == '\'' ? dialect.backslash_escapes : ascii_lower(*start) == 'e';
}

/* `quote` is the opening one, after any prefix. */
static struct token quoted_string(const char *start, const char *quote, const char *end,
                                  struct sql_dialect dialect)
{
    bool escapes = has_escapes(start, dialect);
    bool encoded = start != quote && !escapes;
    for (;;) {
        const char *at =
            escapes ? unescaped_quote(quote + 1, end, dialect, &encoded) : find_byte(quote + 1, end, '\'');
        if (at == end)
            return token_between(start, end, TOKEN_UNFINISHED);
        quote = pair_at(at, end, "''") ? at + 1 : continuing_quote(at + 1, end);
        if (quote == NULL)
            return (struct token){start, (uint32_t)(at + 1 - start), TOKEN_STRING, encoded};
        encoded = true;
    }
}

static struct token quoted_name(const char *start, const char *end)
{
    const char *at = find_byte(start + 1, end, '"');
    while (pair_at(at, end, "\"\""))
        at = find_byte(at + 2, end, '"');
    if (at == end || at == start + 1)
        return token_between(start, end, TOKEN_UNFINISHED);
    return token_between(start, at + 1, TOKEN_QUOTED);
}

/* Steps over non-ASCII characters and those of the classes up to `last`. */
static const char *word_end(const char *at, const char *end, struct sql_dialect dialect, enum char_class last)
{
    while (at < end) {
        if (char_class_of(*at) == CHAR_HIGH)
            at += sql_char_size(at, end, dialect);
        else if (char_class_of(*at) <= last)
            at++;
        else
            break;
    }
    return at;
}

static struct token word(const char *start, const char *end, struct sql_dialect dialect,
                         enum token_kind previous)
{
    const char *at = word_end(start, end, dialect, CHAR_DOLLAR);
    if (at == start + 1 && at < end) {
        char prefix = ascii_lower(*start);
        if (*at == '\'' && (prefix == 'e' || prefix == 'b' || prefix == 'x'))
            return quoted_string(start, at, end, dialect);
        if (prefix == 'u' && pair_at(at, end, "&'"))
            return quoted_string(start, at + 1, end, dialect);
        if (prefix == 'u' && pair_at(at, end, "&\""))
            return token_between(start, end, TOKEN_UNREADABLE);
    }
    return token_between(start, at, word_kind(start, (size_t)(at - start), previous));
}

static struct token dollar(const char *start, const char *end, struct sql_dialect dialect)
{
    if (digit_at(start + 1, end))
        return token_between(start, digits_end(start + 1, end), TOKEN_PARAMETER);
    const char *tag_end = word_end(start + 1, end, dialect, CHAR_DIGIT);
    if (tag_end == end || *tag_end != '$')
        return token_between(start, start + 1, TOKEN_OTHER);
    /* Tags that differ here may be equal once converted. */
    for (const char *at = start; dialect.converted && at < tag_end; at++)
        if (char_class_of(*at) == CHAR_HIGH)
            return token_between(start, end, TOKEN_UNREADABLE);
    size_t size = (size_t)(tag_end + 1 - start);
    const char *closing = memmem(start + size, (size_t)(end - start) - size, start, size);
    if (closing == NULL)
        return token_between(start, end, TOKEN_UNFINISHED);
    return token_between(start, closing + size, TOKEN_STRING);
}

/* Letters after a number start a word, as servers before 15 have it: "SELECT 1into t" makes a table. */
static const char *number_end(const char *at, const char *end)
{
    at = digits_end(at, end);
    if (at < end && *at == '.' && !pair_at(at, end, ".."))
        at = digits_end(at + 1, end);
    if (at < end && ascii_lower(*at) == 'e') {
        const char *exponent = at + 1;
        if (exponent < end && (*exponent == '+' || *exponent == '-'))
            exponent++;
        if (digit_at(exponent, end))
            at = digits_end(exponent, end);
    }
    return at;
}

static struct token operator_run(const char *start, const char *end)
{
    const char *at = start + 1;
    while (at < end && char_class_of(*at) == CHAR_OPERATOR && !pair_at(at, end, "--") &&
           !pair_at(at, end, "/*"))
        if (++at - start > MAX_OPERATOR_RUN)
            return token_between(start, end, TOKEN_UNREADABLE);
    /* Only an operator with a character that standard SQL lacks may end in a sign: "=-" is two. */
    const char *kept = at;
    while (kept > start + 1 && (kept[-1] == '+' || kept[-1] == '-'))
        kept--;
    for (const char *c = start; kept < at && c < kept; c++)
        if (strchr("~!@#^&|`?%", *c) != NULL)
            kept = at;
    return token_between(start, kept, TOKEN_OPERATOR);
}

static struct token operator_or_comment(const char *start, const char *end, enum token_kind previous)
{
    if (pair_at(start, end, "--"))
        return token_between(start, line_end(start, end), TOKEN_END);
    if (pair_at(start, end, "/*"))
        return block_comment(start, end);
    /* The server folds this sign into the constant, so it calls no operator. */
    if (*start == '-' && digit_at(start + 1, end) && (previous == TOKEN_OPEN || previous == TOKEN_COMMA)) {
        const char *at = number_end(start + 1, end);
        if (item_ends_at(at, end))
            return token_between(start, at, TOKEN_NUMBER);
    }
    return operator_run(start, end);
}

static struct token punctuation(const char *at, const char *end)
{
    static const uint8_t kinds[] = {
        [CHAR_OPEN] = TOKEN_OPEN,           [CHAR_CLOSE] = TOKEN_CLOSE, [CHAR_COMMA] = TOKEN_COMMA,
        [CHAR_SEMICOLON] = TOKEN_SEMICOLON, [CHAR_DOT] = TOKEN_DOT,     [CHAR_COLON] = TOKEN_OTHER,
        [CHAR_OTHER] = TOKEN_OTHER,
    };
    if (pair_at(at, end, "::"))
        return token_between(at, at + 2, TOKEN_CAST);
    if (pair_at(at, end, ":=") || pair_at(at, end, ".."))
        return token_between(at, at + 2, TOKEN_OTHER);
    return token_between(at, at + 1, kinds[char_class_of(*at)]);
}

struct token lexer_general_token(const char *at, const char *end, struct sql_dialect dialect,
                                 enum token_kind previous)
{
    switch (char_class_of(*at)) {
    case CHAR_LETTER:
    case CHAR_HIGH:
        return word(at, end, dialect, previous);
    case CHAR_DOLLAR:
        return dollar(at, end, dialect);
    case CHAR_QUOTE:
        return quoted_string(at, at, end, dialect);
    case CHAR_DOUBLE_QUOTE:
        return quoted_name(at, end);
    case CHAR_OPERATOR:
        return operator_or_comment(at, end, previous);
    default:
        if (digit_at(at, end) || (*at == '.' && digit_at(at + 1, end)))
            return token_between(at, number_end(at, end), TOKEN_NUMBER);
        return punctuation(at, end);
    }
}

size_t token_name(const struct token *token, struct sql_dialect dialect, char name[SQL_NAME_SIZE])
{
    bool quoted = token->kind == TOKEN_QUOTED;
    const char *at = token->text + quoted;
    const char *end = token->text + token->size - quoted;
    size_t size = 0;
    while (at < end && size < SQL_NAME_SIZE - 1) {
        if (char_class_of(*at) != CHAR_HIGH) {
            name[size++] = (char)(quoted ? *at : ascii_lower(*at));
            at += *at == '"' ? 2 : 1;
            continue;
        }
        size_t char_size = sql_char_size(at, end, dialect);
        if (size + char_size >= SQL_NAME_SIZE)
            break;
        memcpy(name + size, at, char_size);
        size += char_size;
        at += char_size;
    }
    /* A name is never cut inside a UTF-8 character. */
    if (!dialect.converted && !dialect.legacy_server)
        for (; at < end && size > 0 && (*at & 0xc0) == 0x80; at--)
            size--;
    name[size] = '\0';
    return size;
}

struct bytes token_contents(const struct token *token)
{
    const char *end = token->text + token->size;
    bool dollars = token->text[0] == '$';
    const char *start = find_byte(token->text + dollars, end, dollars ? '$' : '\'') + 1;
    return (struct bytes){start, (size_t)(end - start - (dollars ? start - token->text : 1))};
}

/* Reads up to `most` digits. Returns -1 if there is none. */
static long read_digits(const char **at, const char *end, int base, int most)
{
    long value = -1;
    for (; most > 0 && *at < end; most--, ++*at) {
        const char *digits = "0123456789abcdef";
        const char *digit = memchr(digits, ascii_lower(**at), (size_t)base);
        if (digit == NULL)
            break;
        value = (value < 0 ? 0 : value * base) + (digit - digits);
    }
    return value;
}

/* Reads what follows a backslash, if that is ASCII. */
static long read_escape(const char **at, const char *end)
{
    static const char letters[] = "bfnrtv";
    if (**at >= '0' && **at <= '7')
        return read_digits(at, end, 8, 3);
    char c = *(*at)++;
    /* \v is a space from version 16 and a letter before. */
    if (c == 'v' || c == 'U')
        return -1;
    if (c == 'x' || c == 'u')
        return read_digits(at, end, 16, c == 'x' ? 2 : 4);
    const char *letter = memchr(letters, c, sizeof letters - 1);
    return letter ? "\b\f\n\r\t"[letter - letters] : (uint8_t)c;
}

char *token_decode(const struct token *token, struct sql_dialect dialect)
{
    struct bytes contents = token_contents(token);
    char *value = xmemdup(contents.data, contents.size);
    bool escapes = has_escapes(token->text, dialect);
    if (!token->encoded)
        return value;
    bool known = escapes || token->text[0] == '\'';
    const char *end = contents.data + contents.size;
    char *out = value;
    for (const char *at = contents.data; known && at < end;) {
        if (*at == '\'' && at[1] != '\'') {
            at = continuing_quote(at + 1, end) + 1;
        } else if (*at == '\\' && escapes) {
            at++;
            long code = read_escape(&at, end);
            known = code > 0 && code < 0x80;
            *out++ = (char)code;
        } else {
            size_t size = sql_char_size(at, end, dialect);
            out = mempcpy(out, at, size);
            at += *at == '\'' ? 2 : size;
        }
    }
    *out = '\0';
    if (known)
        return value;
    free(value);
    return NULL;
}
