/* Values such as 'now' and 'today', which the server freezes when it reads them. */
#include "lexer.h"
#include "sql/footprint.h"

enum {
    MAX_TIME_TEXT = 160, /* more than the server accepts for a date and time */
};

static bool has_time_word(struct bytes text)
{
    static const char *const words[] = {"now", "today", "tomorrow", "yesterday"};
    const char *end = text.data + text.size;
    for (const char *at = text.data; at < end; at++) {
        const char *start = at;
        while (at < end && char_class_of(*at) == CHAR_LETTER)
            at++;
        for (size_t i = 0; at > start && i < COUNT_OF(words); i++)
            if (spells(start, (size_t)(at - start), words[i]))
                return true;
    }
    return false;
}

/* An array, range or row may be longer. In binary it starts with a zero. */
static bool may_hold_time(struct bytes text)
{
    return text.size <= MAX_TIME_TEXT || strchr("{[(", text.data[0]) != NULL;
}

bool sql_may_mean_now(struct bytes value)
{
    return may_hold_time(value) && has_time_word(value);
}

bool token_is_time_literal(struct token string)
{
    struct bytes text = token_contents(&string);
    if (!may_hold_time(text))
        return false;
    /* An escape or a line break could spell a word in pieces. */
    if (string.encoded && (memchr(text.data, '\\', text.size) || memchr(text.data, '\n', text.size)))
        return true;
    return has_time_word(text);
}
