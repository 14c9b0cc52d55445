/* Comments that are addressed to the pooler. */
#include <strings.h>

#include "lexer.h"

static const char mark[] = "pgcarpool:";

static struct bytes without_leading_spaces(struct bytes text)
{
    while (text.size > 0 && char_class_of(text.data[0]) == CHAR_SPACE)
        text = bytes_after(text, 1);
    return text;
}

/* Between two tokens there are only spaces and comments. */
static struct bytes hint_between(const char *at, const char *next_token, struct lexer lexer)
{
    struct bytes gap = {at, (size_t)(next_token - at)};
    while ((gap = without_leading_spaces(gap)).size > 0) {
        size_t size = lexer_general_token(gap.data, lexer.end, lexer.dialect, TOKEN_END).size;
        struct bytes comment = bytes_first(gap, gap.data[0] == '/' ? size - strlen("*/") : size);
        struct bytes content = without_leading_spaces(bytes_after(comment, strlen("/*")));
        if (bytes_equal(bytes_first(content, strlen(mark)), bytes_of(mark)))
            return bytes_after(content, strlen(mark));
        gap = bytes_after(gap, size);
    }
    return bytes_of("");
}

struct bytes sql_hint(struct bytes text, struct sql_dialect dialect)
{
    struct bytes hint = bytes_of("");
    if (memmem(text.data, text.size, mark, strlen(mark)) == NULL)
        return hint;
    struct lexer lexer = lexer_over(text, dialect);
    struct token token;
    do {
        const char *gap = lexer.at;
        token = lexer_next(&lexer);
        hint = hint_between(gap, token.text, lexer);
    } while (hint.size == 0 && token.kind > TOKEN_UNREADABLE);
    return hint;
}

static bool separates_words(char c)
{
    return char_class_of(c) == CHAR_SPACE || c == ',';
}

bool sql_hint_next(struct bytes *hint, struct bytes *word)
{
    while (hint->size > 0 && separates_words(hint->data[0]))
        *hint = bytes_after(*hint, 1);
    size_t size = 0;
    while (size < hint->size && !separates_words(hint->data[size]))
        size++;
    *word = bytes_first(*hint, size);
    *hint = bytes_after(*hint, size);
    return size > 0;
}

bool sql_hint_has(struct bytes hint, const char *wanted)
{
    for (struct bytes word; sql_hint_next(&hint, &word);) {
        if (word.size == strlen(wanted) && strncasecmp(word.data, wanted, word.size) == 0)
            return true;
    }
    return false;
}
