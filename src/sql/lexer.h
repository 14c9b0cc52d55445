/* Splits SQL into tokens where PostgreSQL's scanner does. The common paths are inline, for sql_scan. */
#pragma once

#include "sql/verdict.h"

enum token_kind {
    TOKEN_END,
    TOKEN_UNFINISHED, /* an open quote or comment, which the server rejects */
    TOKEN_UNREADABLE, /* the server may accept it, but we cannot tell what it says */
    TOKEN_WORD,
    TOKEN_QUOTED,
    /* The literals, from here to TOKEN_CONSTANT. */
    TOKEN_STRING,
    TOKEN_NUMBER, /* with its sign, when that is a whole list item */
    TOKEN_PARAMETER,
    TOKEN_CONSTANT, /* NULL, TRUE, FALSE */
    TOKEN_OPERATOR,
    TOKEN_OPEN, /* a parenthesis or a bracket */
    TOKEN_CLOSE,
    TOKEN_COMMA,
    TOKEN_SEMICOLON,
    TOKEN_DOT,
    TOKEN_CAST,
    TOKEN_OTHER,
};

struct token {
    const char *text;
    uint32_t size;
    uint8_t kind;
    bool encoded; /* a string whose value is not simply the bytes between its quotes */
};

/* The values of sql_dialect.multibyte. */
enum multibyte {
    MULTIBYTE_SAFE,
    MULTIBYTE_PAIRS,
    MULTIBYTE_JOHAB,
    MULTIBYTE_SJIS,
    MULTIBYTE_SJIS_2004,
};

/* Those up to CHAR_DOLLAR continue a word. */
enum char_class {
    CHAR_LETTER,
    CHAR_DIGIT,
    CHAR_DOLLAR,
    CHAR_HIGH,
    CHAR_SPACE,
    CHAR_QUOTE,
    CHAR_DOUBLE_QUOTE,
    CHAR_OPERATOR,
    CHAR_OPEN,
    CHAR_CLOSE,
    CHAR_COMMA,
    CHAR_SEMICOLON,
    CHAR_DOT,
    CHAR_COLON,
    CHAR_OTHER,
};

extern const uint8_t sql_char_classes[256] __attribute__((visibility("hidden")));

struct lexer {
    const char *at;
    const char *end;
    struct sql_dialect dialect;
    uint8_t previous;
    bool has_comment; /* so far */
};

/* Reads any token at `at`, which is no space. A comment comes back as TOKEN_END with its size. */
struct token lexer_general_token(const char *at, const char *end, struct sql_dialect dialect,
                                 enum token_kind previous);
/* Whether conversion to the server's encoding turns some character of the text into punctuation. */
bool sql_converts_to_ascii(struct bytes text);
/* The size of the character at `at`, as far as it matters for telling trail bytes from ASCII. */
size_t sql_char_size(const char *at, const char *end, struct sql_dialect dialect);

/* Writes a word or quoted name as the server would store it. Returns its length. */
size_t token_name(const struct token *token, struct sql_dialect dialect, char name[SQL_NAME_SIZE]);
/* What lies between a string's quotes, undecoded. */
struct bytes token_contents(const struct token *token);
/* A string's value, which the caller frees. NULL if it depends on the encoding or on Unicode escapes. */
char *token_decode(const struct token *token, struct sql_dialect dialect);

/* Whether a string could be read as 'now', 'today' or the like. */
bool token_is_time_literal(struct token string);

static inline enum char_class char_class_of(char c)
{
    return (enum char_class)sql_char_classes[(uint8_t)c];
}

static inline char ascii_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

static inline bool is_ascii(const char *name)
{
    while (*name != '\0' && char_class_of(*name) != CHAR_HIGH)
        name++;
    return *name == '\0';
}

/* `lower` is in lower case. */
static inline bool spells(const char *text, size_t size, const char *lower)
{
    if (size != strlen(lower))
        return false;
    for (size_t i = 0; i < size; i++)
        if (ascii_lower(text[i]) != lower[i])
            return false;
    return true;
}

/* Whether the token is this bare word. */
static inline bool token_is(const struct token *token, const char *word)
{
    return token->kind == TOKEN_WORD && spells(token->text, token->size, word);
}

/* Whether the token is this name, bare or quoted. */
static inline bool token_names(const struct token *token, const char *name)
{
    if (token->kind == TOKEN_QUOTED)
        return bytes_equal((struct bytes){token->text + 1, token->size - 2}, bytes_of(name));
    return token_is(token, name);
}

static inline bool token_is_symbol(const struct token *token, const char *symbol)
{
    return bytes_equal((struct bytes){token->text, token->size}, bytes_of(symbol));
}

static inline bool token_is_name(const struct token *token)
{
    return token->kind == TOKEN_WORD || token->kind == TOKEN_QUOTED;
}

static inline bool token_is_literal(const struct token *token)
{
    return token->kind >= TOKEN_STRING && token->kind <= TOKEN_CONSTANT;
}

/* The kind of a bare word. After a dot, a keyword is a name like any other. */
static inline enum token_kind word_kind(const char *text, size_t size, enum token_kind previous)
{
    if (size - 4 > 1 || previous == TOKEN_DOT)
        return TOKEN_WORD;
    bool constant = spells(text, size, "null") || spells(text, size, "true") || spells(text, size, "false");
    return constant ? TOKEN_CONSTANT : TOKEN_WORD;
}

/* Like memchr, but `end` stands for "none", and a near match costs no call. */
static inline const char *find_byte(const char *at, const char *end, char byte)
{
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    const uint64_t ones = UINT64_MAX / 255;
    for (int round = 0; round < 4 && end - at >= 8; round++, at += 8) {
        uint64_t chunk;
        memcpy(&chunk, at, 8);
        chunk ^= ones * (uint8_t)byte;
        uint64_t zeroes = (chunk - ones) & ~chunk & (ones << 7);
        if (zeroes != 0)
            return at + __builtin_ctzll(zeroes) / 8;
    }
#endif
    const char *found = memchr(at, byte, (size_t)(end - at));
    return found ? found : end;
}

static inline struct lexer lexer_over(struct bytes text, struct sql_dialect dialect)
{
    return (struct lexer){text.data, text.data + text.size, dialect, TOKEN_END};
}

/* No token of such a text can be trusted. */
static inline bool lexer_refuses(struct bytes text, struct sql_dialect dialect)
{
    return dialect.multibyte == MULTIBYTE_SJIS_2004 && sql_converts_to_ascii(text);
}

static inline struct token token_between(const char *start, const char *end, enum token_kind kind)
{
    return (struct token){start, (uint32_t)(end - start), (uint8_t)kind, false};
}

/* Whether a list item plainly ends at `at`, so that no rule about what follows a literal can apply. */
static inline bool item_ends_at(const char *at, const char *end)
{
    return at < end && (*at == ',' || *at == ')');
}

/* The usual forms of the usual tokens; TOKEN_END for the rest. */
__attribute__((always_inline)) static inline struct token lexer_quick_token(const struct lexer *lexer,
                                                                            const char *at)
{
    const char *end = lexer->end;
    const char *next = at + 1;
    enum char_class class = char_class_of(*at);
    if (class == CHAR_COMMA)
        return token_between(at, next, TOKEN_COMMA);
    if (class == CHAR_DOUBLE_QUOTE) {
        next = find_byte(next, end, '"');
        if (end - next > 1 && next[1] != '"' && next > at + 1)
            return token_between(at, next + 1, TOKEN_QUOTED);
    } else if (class == CHAR_LETTER) {
        while (next < end && char_class_of(*next) <= CHAR_DOLLAR)
            next++;
        if (next < end && *next != '\'' && *next != '&' && char_class_of(*next) != CHAR_HIGH)
            return token_between(at, next, word_kind(at, (size_t)(next - at), lexer->previous));
    } else if (class == CHAR_DOT) {
        if (next < end && *next != '.' && char_class_of(*next) != CHAR_DIGIT)
            return token_between(at, next, TOKEN_DOT);
    } else if (class == CHAR_DIGIT) {
        while (next < end && char_class_of(*next) == CHAR_DIGIT)
            next++;
        if (next < end && *next != '.' && char_class_of(*next) != CHAR_LETTER)
            return token_between(at, next, TOKEN_NUMBER);
    } else if (class == CHAR_OPEN) {
        return token_between(at, next, TOKEN_OPEN);
    } else if (class == CHAR_CLOSE) {
        return token_between(at, next, TOKEN_CLOSE);
    } else if (class == CHAR_QUOTE && !lexer->dialect.backslash_escapes) {
        next = find_byte(next, end, '\'');
        if (next < end && item_ends_at(next + 1, end))
            return token_between(at, next + 1, TOKEN_STRING);
    }
    return token_between(at, at, TOKEN_END);
}

__attribute__((always_inline)) static inline struct token lexer_next(struct lexer *lexer)
{
    for (const char *at = lexer->at; at < lexer->end;) {
        if (char_class_of(*at) == CHAR_SPACE) {
            at++;
            continue;
        }
        struct token token = lexer_quick_token(lexer, at);
        if (token.kind == TOKEN_END)
            token = lexer_general_token(at, lexer->end, lexer->dialect, lexer->previous);
        at += token.size;
        if (token.kind != TOKEN_END) {
            lexer->at = at;
            lexer->previous = token.kind;
            return token;
        }
        lexer->has_comment = true;
    }
    lexer->at = lexer->end;
    return token_between(lexer->end, lexer->end, TOKEN_END);
}
