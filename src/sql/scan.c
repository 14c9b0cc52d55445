/* The fingerprint is the hash of a normal form of the text. That form keeps whatever sql_judge looks at
 * without setting SQL_TEXT_MATTERS: change the two together. */
#include "begin.h"
#include "builtin.h"
#include "lexer.h"

enum {
    FORM_SIZE = 16384,
    MAX_SPELLING = UINT8_MAX, /* more than the server keeps of a name, even one made of doubled quotes */
    TOKEN_ROOM = 2 * (2 + MAX_SPELLING) + 16,
    LIST_DEPTH = 16, /* lists nested deeper keep their length */
};

/* Where the last two items of a list start in the normal form; NULL for one that must stay. */
struct items {
    const char *previous;
    char *current;
};

struct scan {
    size_t depth;
    bool exact; /* set_config was named: kinds of literals and their number now matter */
    struct items lists[LIST_DEPTH + 1];
    char form[FORM_SIZE];
};

static struct items *innermost(struct scan *scan)
{
    return &scan->lists[scan->depth < LIST_DEPTH ? scan->depth : LIST_DEPTH];
}

static void forget_items(struct scan *scan)
{
    for (struct items *items = scan->lists; items <= innermost(scan); items++)
        *items = (struct items){NULL, NULL};
}

/* Replaces a full form by its hash. */
static char *condense(struct scan *scan, const char *out)
{
    struct hash128 hash = hash_bytes_128(scan->form, (size_t)(out - scan->form));
    forget_items(scan);
    scan->form[0] = (char)UINT8_MAX;
    return mempcpy(scan->form + 1, &hash, sizeof hash);
}

/* Drops the item that ends at `out`, with its comma, if it repeats the one before and starts with a literal
 * or a parenthesis. That shortens "1, 2", "$1::int, $2::int" and "(1, 'a'), (2, 'b')" alike. */
static inline char *drop_repeat(struct scan *scan, char *out)
{
    struct items *items = innermost(scan);
    if (items->previous == NULL || items->current == NULL)
        return out;
    size_t size = (size_t)(out - items->current);
    char first = *items->previous;
    if ((first != TOKEN_STRING && first != '(') || items->previous + size + 1 != items->current)
        return out;
    if (size == 1 ? *items->current != first : memcmp(items->previous, items->current, size) != 0)
        return out;
    if (scan->exact || scan->depth >= LIST_DEPTH)
        return out;
    out = items->current - 1;
    items->current -= size + 1;
    items->previous = NULL;
    return out;
}

/* Kind, length, bytes. Whole chunks are copied where the text has them; the excess is overwritten later. */
static inline char *put_spelling(char *out, enum token_kind kind, struct bytes text, const char *text_end)
{
    size_t size = text.size < MAX_SPELLING ? text.size : MAX_SPELLING;
    *out++ = (char)kind;
    *out++ = (char)size;
    if (size <= 32 && text_end - text.data >= 32)
        memcpy(out, text.data, 32);
    else
        memcpy(out, text.data, size);
    return out + size;
}

/* Setting bit 5 of every ASCII byte folds the letters and keeps a word's other characters distinct. */
static inline char *put_word(char *out, const struct token *word, const char *text_end)
{
    size_t size = word->size < MAX_SPELLING ? word->size : MAX_SPELLING;
    *out++ = TOKEN_WORD;
    *out++ = (char)size;
    size_t done = 0;
    for (; done < size && text_end - (word->text + done) >= 8; done += 8) {
        uint64_t chunk;
        memcpy(&chunk, word->text + done, 8);
        chunk |= (~chunk >> 2) & (UINT64_MAX / 255 * 0x20);
        memcpy(out + done, &chunk, 8);
    }
    for (; done < size; done++)
        out[done] = (char)(word->text[done] | ((~word->text[done] >> 2) & 0x20));
    return out + size;
}

/* Keeps as much of the first argument of set_config or current_setting as decides a verdict. */
static char *put_setting(struct scan *scan, char *out, struct token function, struct lexer rest)
{
    bool sets = token_names(&function, "set_config");
    if (!sets && !token_names(&function, "current_setting"))
        return out;
    scan->exact |= sets;
    if (lexer_next(&rest).kind != TOKEN_OPEN)
        return out;
    struct token argument = lexer_next(&rest);
    struct bytes name = setting_named_by(&argument);
    if (name.data == NULL || (!sets && setting_is_backend_bound(name)))
        return out;
    return put_spelling(out, TOKEN_OTHER, sets ? name : bytes_first(name, 0), rest.end);
}

static inline bool may_name_setting_function(const struct token *name)
{
    size_t quotes = name->kind == TOKEN_QUOTED;
    size_t size = name->size - 2 * quotes;
    return (size == strlen("set_config") && name->text[quotes + 3] == '_') ||
           (size == strlen("current_setting") && name->text[quotes + 7] == '_');
}

/* Every word of time_words.c holds "ow" or "ay". Reads up to seven bytes past the token, if the text has
 * them. */
static inline bool may_have_time_word(const struct token *string, const char *text_end)
{
    const uint64_t ones = UINT64_MAX / 255;
    uint64_t found = 0;
    if (text_end - string->text < (ptrdiff_t)string->size + 8)
        return true;
    for (const char *at = string->text; at < string->text + string->size - 2; at += 8) {
        uint64_t first;
        uint64_t second;
        memcpy(&first, at, 8);
        memcpy(&second, at + 1, 8);
        first |= ones * 0x20;
        second |= ones * 0x20;
        uint64_t ow = (first ^ ones * 'o') | (second ^ ones * 'w');
        uint64_t ay = (first ^ ones * 'a') | (second ^ ones * 'y');
        found |= ((ow - ones) & ~ow) | ((ay - ones) & ~ay);
    }
    return (found & ones << 7) != 0;
}

static inline char *put_name(struct scan *scan, char *out, const struct token *name, const struct lexer *rest)
{
    if (name->kind == TOKEN_QUOTED) {
        out = put_spelling(out, TOKEN_QUOTED, (struct bytes){name->text, name->size}, rest->end);
    } else {
        out = put_word(out, name, rest->end);
        /* Rows start after VALUES. What follows a SELECT is read differently, so its first one stays. */
        if (name->size == 6 && memcmp(out - 6, "values", 6) == 0)
            *innermost(scan) = (struct items){NULL, out};
        else if (name->size == 6 && memcmp(out - 6, "select", 6) == 0)
            *innermost(scan) = (struct items){NULL, NULL};
    }
    return may_name_setting_function(name) ? put_setting(scan, out, *name, *rest) : out;
}

static inline char *put_literal(const struct scan *scan, char *out, const struct token *literal)
{
    *out++ = (char)(scan->exact ? literal->kind : TOKEN_STRING);
    if (scan->exact && literal->kind == TOKEN_CONSTANT)
        *out++ = ascii_lower(literal->text[0]);
    return out;
}

static inline char *put_comma(struct scan *scan, char *out)
{
    out = drop_repeat(scan, out);
    *out++ = ',';
    struct items *items = innermost(scan);
    *items = (struct items){items->current, out};
    return out;
}

static inline char *put_open(struct scan *scan, char *out, char bracket)
{
    *out++ = bracket;
    scan->depth++;
    *innermost(scan) = (struct items){NULL, out};
    return out;
}

static inline char *put_close(struct scan *scan, char *out, char bracket)
{
    out = drop_repeat(scan, out);
    *out++ = bracket;
    if (scan->depth == 0) {
        forget_items(scan);
        return out;
    }
    scan->depth--;
    /* The last row of VALUES has no comma after it. */
    const char *item = innermost(scan)->current;
    return item != NULL && *item == '(' ? drop_repeat(scan, out) : out;
}

struct sql_shape sql_scan(struct bytes text, struct sql_dialect dialect)
{
    struct sql_shape shape = {0};
    struct scan scan;
    scan.depth = 0;
    scan.exact = false;
    forget_items(&scan);
    char *out = scan.form;
    *out++ = (char)(dialect.converted | dialect.legacy_server << 1 | lexer_refuses(text, dialect) << 2);

    struct lexer lexer = lexer_over(text, dialect);
    for (struct token token; (token = lexer_next(&lexer)).kind != TOKEN_END;) {
        switch (token.kind) {
        case TOKEN_WORD:
        case TOKEN_QUOTED:
            out = put_name(&scan, out, &token, &lexer);
            break;
        case TOKEN_STRING:
            if (!shape.has_time_literal && (token.encoded || may_have_time_word(&token, lexer.end)))
                shape.has_time_literal = token_is_time_literal(token);
            out = put_literal(&scan, out, &token);
            break;
        case TOKEN_NUMBER:
        case TOKEN_PARAMETER:
        case TOKEN_CONSTANT:
            out = put_literal(&scan, out, &token);
            break;
        case TOKEN_COMMA:
            out = put_comma(&scan, out);
            break;
        case TOKEN_OPEN:
            out = put_open(&scan, out, token.text[0]);
            break;
        case TOKEN_CLOSE:
            out = put_close(&scan, out, token.text[0]);
            break;
        case TOKEN_SEMICOLON:
            forget_items(&scan);
            *out++ = ';';
            break;
        case TOKEN_DOT:
            *out++ = '.';
            break;
        default:
            out = put_spelling(out, token.kind, (struct bytes){token.text, token.size}, lexer.end);
        }
        if (out > scan.form + FORM_SIZE - TOKEN_ROOM)
            out = condense(&scan, out);
    }

    size_t size = (size_t)(out - scan.form);
    shape.has_comment = lexer.has_comment;
    shape.fingerprint = hash_bytes_128(scan.form, size);
    /* The dialect, then a word of five letters. */
    if (size >= 8 && scan.form[1] == TOKEN_WORD && scan.form[2] == 5)
        begin_recognise(text, dialect, &shape);
    return shape;
}
