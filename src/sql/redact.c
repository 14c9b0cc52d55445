/* The text may be one that the server rejects, or reads otherwise than its author meant. So whatever casts
 * doubt on where a literal ends also ends the output. */
#include "sql/redact.h"

#include "lexer.h"
#include "util/utf8.h"

#define OMISSION "..."
#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

enum {
    ROOM = SQL_REDACTED_SIZE - sizeof(" " OMISSION),
    SHOWN_LIST_ITEMS = 3,
};

/* As far as it decides whether a name stands for a value. */
enum clause {
    CLAUSE_START,
    CLAUSE_OTHER,
    CLAUSE_CREATE,
    CLAUSE_ALTER,
    CLAUSE_ROLE,     /* CREATE or ALTER of one, or of a user mapping */
    CLAUSE_PASSWORD, /* which must be a string, but is a secret even if it is not */
    CLAUSE_SETTING,
    CLAUSE_VALUE, /* SET takes bare and quoted words as strings */
};

struct redaction {
    char *out;
    size_t size;
    size_t first_literal_end; /* 0 until there is one */
    bool is_cut;
    struct lexer lexer;
    struct token previous;
    enum clause clause;
    bool is_test;       /* IS or IS NOT came last */
    unsigned list_size; /* literals in a row, with commas between */
};

static void put(struct redaction *redaction, struct bytes text)
{
    redaction->is_cut |= redaction->size + text.size > ROOM;
    if (!redaction->is_cut) {
        memcpy(redaction->out + redaction->size, text.data, text.size);
        redaction->size += text.size;
    }
}

static void put_spelling(struct redaction *redaction, struct bytes text)
{
    struct sql_dialect dialect = redaction->lexer.dialect;
    while (text.size > 0 && !redaction->is_cut) {
        uint8_t first = (uint8_t)text.data[0];
        size_t size = first < 0x80 || dialect.multibyte == MULTIBYTE_SAFE ? utf8_character_size(text) : 0;
        bool is_printable = size > 0 && first >= ' ' && first != 0x7f;
        put(redaction, is_printable ? bytes_first(text, size) : bytes_of(REPLACEMENT_CHARACTER));
        text = bytes_after(text, size > 0 ? size : sql_char_size(text.data, text.data + text.size, dialect));
    }
}

static enum clause clause_after(enum clause clause, const struct token *token)
{
    if (token->kind == TOKEN_SEMICOLON)
        return CLAUSE_START;
    if (token_is(token, "set") && clause != CLAUSE_OTHER && clause != CLAUSE_VALUE)
        return CLAUSE_SETTING;
    switch (clause) {
    case CLAUSE_START:
        return token_is(token, "create")  ? CLAUSE_CREATE
               : token_is(token, "alter") ? CLAUSE_ALTER
                                          : CLAUSE_OTHER;
    case CLAUSE_CREATE:
    case CLAUSE_ALTER:
        return token_is(token, "role") || token_is(token, "user") || token_is(token, "group") ? CLAUSE_ROLE
                                                                                              : clause;
    case CLAUSE_ROLE:
    case CLAUSE_PASSWORD:
        return token_is(token, "password") || token_is(token, "by") ? CLAUSE_PASSWORD : CLAUSE_ROLE;
    case CLAUSE_SETTING:
        return token_is(token, "to") || token_is_symbol(token, "=") ? CLAUSE_VALUE : clause;
    default:
        return clause;
    }
}

static bool touches_previous(const struct redaction *redaction, const struct token *token)
{
    return redaction->previous.text + redaction->previous.size == token->text;
}

/* Where \' ends a string depends on a setting and an encoding that the client may have got wrong, or be about
 * to change. */
static bool has_doubtful_end(const struct token *string)
{
    if (string->text[0] == '$' || memmem(string->text, string->size, "\\'", 2) == NULL)
        return false;
    for (size_t i = 0; i < string->size; i++) {
        if (char_class_of(string->text[i]) == CHAR_HIGH)
            return true;
    }
    return ascii_lower(string->text[0]) != 'e';
}

static bool is_hidden(const struct redaction *redaction, const struct token *token)
{
    if (token->kind == TOKEN_CONSTANT)
        return !redaction->is_test &&
               !(token_is(&redaction->previous, "not") && spells(token->text, token->size, "null"));
    if (token_is_name(token) && redaction->clause == CLAUSE_VALUE)
        return !token_is(token, "default");
    return token->kind == TOKEN_STRING || token->kind == TOKEN_NUMBER;
}

/* Returns whether the token belongs to the part of a list that is left out. */
static bool shorten_list(struct redaction *redaction, const struct token *token)
{
    if (token->kind == TOKEN_COMMA && redaction->list_size > 0) {
        struct lexer ahead = redaction->lexer;
        struct token next = lexer_next(&ahead);
        if (token_is_literal(&next))
            return redaction->list_size > SHOWN_LIST_ITEMS;
    }
    redaction->list_size = token_is_literal(token) ? redaction->list_size + 1 : 0;
    if (redaction->list_size == SHOWN_LIST_ITEMS + 1)
        put(redaction, bytes_of(" " OMISSION));
    return redaction->list_size > SHOWN_LIST_ITEMS;
}

static void put_token(struct redaction *redaction, const struct token *token)
{
    bool is_misplaced_password = redaction->clause == CLAUSE_PASSWORD && token->kind != TOKEN_STRING;
    bool follows_apostrophe = redaction->previous.kind == TOKEN_STRING &&
                              touches_previous(redaction, token) &&
                              (token_is_name(token) || token_is_literal(token));
    redaction->is_cut |= is_misplaced_password || follows_apostrophe;
    if (shorten_list(redaction, token))
        return;
    if (redaction->size > 0 && !touches_previous(redaction, token))
        put(redaction, bytes_of(" "));
    put_spelling(redaction,
                 is_hidden(redaction, token) ? bytes_of("?") : (struct bytes){token->text, token->size});
}

/* To the lexer, 0x1F and 1_000 are a number and a word. */
static bool continues_number(const struct redaction *redaction, const struct token *token)
{
    return redaction->previous.kind == TOKEN_NUMBER && touches_previous(redaction, token) &&
           (token->kind == TOKEN_WORD || token->kind == TOKEN_NUMBER);
}

static void take(struct redaction *redaction, struct token token)
{
    if (continues_number(redaction, &token)) {
        redaction->previous.size += token.size;
        return;
    }
    put_token(redaction, &token);
    if (token.kind == TOKEN_STRING && redaction->first_literal_end == 0)
        redaction->first_literal_end = redaction->size;
    redaction->is_cut |=
        token.kind == TOKEN_STRING && has_doubtful_end(&token) && redaction->lexer.at < redaction->lexer.end;
    redaction->is_test = token_is(&token, "is") || (redaction->is_test && token_is(&token, "not"));
    redaction->clause = clause_after(redaction->clause, &token);
    redaction->previous = token;
}

size_t sql_redact(struct bytes text, struct sql_dialect dialect, char out[SQL_REDACTED_SIZE])
{
    struct redaction redaction = {
        .out = out,
        .is_cut = lexer_refuses(text, dialect),
        .lexer = lexer_over(text, dialect),
        .previous = {.text = text.data},
    };
    struct token token;
    while ((token = lexer_next(&redaction.lexer)).kind > TOKEN_UNREADABLE) {
        if (!redaction.is_cut)
            take(&redaction, token);
    }
    /* With one quote too many or too few, any string but the first may have been read inside out. */
    if (token.kind == TOKEN_UNFINISHED && redaction.first_literal_end != 0)
        redaction.size = redaction.first_literal_end;
    char *end = out + redaction.size;
    *end = '\0';
    if (redaction.is_cut || token.kind != TOKEN_END)
        end = stpcpy(end, end > out && end[-1] != ' ' ? " " OMISSION : OMISSION);
    return (size_t)(end - out);
}
