/* The words of HBA lines, ident lines and LDAP options. Blanks and commas separate them, and any part of one
 * may be in double quotes, where "" stands for a quote. */
#pragma once

#include <stdbool.h>

struct token {
    const char *text; /* "" past the end */
    bool quoted;      /* starts with a quote, and so is no keyword */
    bool in_list;     /* a comma follows */
};

/* Start with `unread` and `has_comments` set. The text is cut up in place. */
struct tokens {
    char *unread;
    bool has_comments; /* from # on */
    bool unclosed;     /* a quote was left open, which ended the text */
};

#define UNCLOSED_QUOTE "a double quote is not closed"

/* Returns false at the end. */
bool tokens_next(struct tokens *tokens, struct token *token);
bool token_is(const struct token *token, const char *keyword);
