#include "tokens.h"

#include <string.h>

#include "text.h"

static bool ends_text(const struct tokens *tokens, char c)
{
    return c == '\0' || (c == '#' && tokens->has_comments);
}

bool tokens_next(struct tokens *tokens, struct token *token)
{
    char *in = tokens->unread + strspn(tokens->unread, BLANKS ",");
    *token = (struct token){"", *in == '"', false};
    if (ends_text(tokens, *in))
        return false;

    char *start = in;
    char *out = in;
    bool in_quotes = false;
    for (; in_quotes ? *in != '\0' : !ends_text(tokens, *in) && !is_blank(*in) && *in != ','; in++) {
        if (*in != '"')
            *out++ = *in;
        else if (in_quotes && in[1] == '"')
            *out++ = *in++;
        else
            in_quotes = !in_quotes;
    }
    token->in_list = *skip_blanks(in) == ',';
    if (ends_text(tokens, *in))
        *in = '\0';
    else
        in++;
    *out = '\0';
    tokens->unread = in;
    tokens->unclosed = in_quotes;
    if (!in_quotes)
        token->text = start;
    return !in_quotes;
}

bool token_is(const struct token *token, const char *keyword)
{
    return !token->quoted && strcmp(token->text, keyword) == 0;
}
