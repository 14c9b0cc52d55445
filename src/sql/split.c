/* Telling the statements of a text apart, without judging them. */
#include "lexer.h"

bool sql_may_have_several(struct bytes text)
{
    const char *end = text.data + text.size, *at = find_byte(text.data, end, ';');
    while (at < end && (*at == ';' || char_class_of(*at) == CHAR_SPACE))
        at++;
    return at < end;
}

bool sql_next_statement(struct bytes *text, struct sql_dialect dialect, struct bytes *statement)
{
    struct lexer lexer = lexer_over(*text, dialect);
    const char *start = text->data;
    struct token token;
    while ((token = lexer_next(&lexer)).kind == TOKEN_SEMICOLON)
        start = lexer.at;
    if (token.kind == TOKEN_END)
        return false;
    while (char_class_of(*start) == CHAR_SPACE)
        start++;
    while (token.kind != TOKEN_END && token.kind != TOKEN_SEMICOLON)
        token = lexer_next(&lexer);
    *statement = (struct bytes){start, (size_t)(token.text - start)};
    *text = bytes_after(*text, (size_t)(lexer.at - text->data));
    return true;
}

bool sql_is_rollback(struct bytes text, struct sql_dialect dialect)
{
    struct lexer lexer = lexer_over(text, dialect);
    struct token token = lexer_next(&lexer);
    if (!token_is(&token, "rollback") && !token_is(&token, "abort"))
        return false;
    do
        token = lexer_next(&lexer);
    while (token_is(&token, "work") || token_is(&token, "transaction") || token.kind == TOKEN_SEMICOLON);
    return token.kind == TOKEN_END;
}
