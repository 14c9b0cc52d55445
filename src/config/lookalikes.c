#include "lookalikes.h"

#include <ctype.h>

#include "text.h"
#include "util/utf8.h"

/* Where a character is likely to be a mistake. */
enum position {
    ANYWHERE,
    OPENING_A_WORD,
    INSIDE_A_WORD,
};

/* A message names no more than the kind, as the line may hold a password. */
static const struct kind {
    const char *characters;
    enum position position;
    const char *message;
} kinds[] = {
    {NULL, ANYWHERE,
     "is not UTF-8, so a name or password in it matches only those bytes; save the file as UTF-8"},
    {"\u00A0", ANYWHERE, "has a no-break space (U+00A0), which does not count as a blank"},
    {"\xC2\x85\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200A\u2028\u2029\u202F\u205F"
     "\u3000",
     ANYWHERE, "has a typographic space, which does not count as a blank"},
    {"\b\x1A\x1B\x7F\u00AD\u200B\u200E\u200F\u2060\uFEFF", ANYWHERE,
     "has an invisible character, such as a zero-width space or a control character; type it afresh"},
    {"\u00AB\u2018\u2019\u201A\u201C\u201D\u201E", OPENING_A_WORD,
     "has a typographic quote, which does not count as a quote; use a straight one"},
    {"\u2010\u2011\u2012\u2013\u2014\u2212", INSIDE_A_WORD,
     "has a typographic dash, which does not count as -"},
};

/* `size` is 0 for a byte that is no part of a character. */
static bool is_of_kind(const struct kind *kind, const char *character, size_t size)
{
    if (kind->characters == NULL || size == 0)
        return kind->characters == NULL && size == 0;
    return memmem(kind->characters, strlen(kind->characters), character, size) != NULL;
}

void warn_of_lookalikes(struct place place, const char *line, unsigned *seen)
{
    char quote = '\0', previous = ' ';
    for (struct bytes rest = bytes_of(line); rest.size > 0;) {
        char c = rest.data[0];
        bool opens_word = quote == '\0' && (is_blank(previous) || strchr("=,[", previous) != NULL);
        if (quote == '\0' && is_blank(previous) && starts_comment(c))
            return;
        size_t size = utf8_character_size(rest);
        const bool is_at[] = {
            [ANYWHERE] = true,
            [OPENING_A_WORD] = opens_word,
            [INSIDE_A_WORD] = quote == '\0' && isalnum((unsigned char)previous),
        };
        for (size_t i = 0; !isprint((unsigned char)c) && i < COUNT_OF(kinds); i++) {
            if (!(*seen & 1U << i) && is_at[kinds[i].position] && is_of_kind(&kinds[i], rest.data, size)) {
                report_warning(place, "the line %s", kinds[i].message);
                *seen |= 1U << i;
            }
        }
        /* The second of a doubled quote opens again. */
        if (c == quote)
            quote = '\0';
        else if (is_quote(c) && (opens_word || (quote == '\0' && previous == c)))
            quote = c;
        previous = c;
        rest = bytes_after(rest, size > 0 ? size : 1);
    }
}
