/* The traits that a statement's first words show. */
#include "judge.h"

enum {
    ALL_TRAITS = SQL_UNSTEADY | SQL_REDEFINES | SQL_REDEFINES_SERVER
};

unsigned statement_traits(struct span statement)
{
    const struct token *first = peek(statement, 0), *second = peek(statement, 1);
    if (token_is(first, "explain"))
        return SQL_UNSTEADY;
    if (token_among(first, "grant revoke"))
        return span_empty(span_from(statement, "on")) ? ALL_TRAITS : SQL_REDEFINES;
    /* Nobody knows any longer what a prepared transaction did. */
    if (token_is(first, "reassign") || (token_is(first, "commit") && token_is(second, "prepared")))
        return ALL_TRAITS;
    bool defines = token_among(first, "create alter drop");
    return defines && token_among(second, "role user group database system owned") ? ALL_TRAITS : 0;
}

/* A tag is how its statement starts, but for GRANT ROLE and REVOKE ROLE. */
unsigned sql_tag_traits(const char *tag)
{
    if (strcmp(tag, "GRANT") == 0 || strcmp(tag, "REVOKE") == 0)
        return SQL_REDEFINES;
    if (strcmp(tag, "DO") == 0)
        return ALL_TRAITS;
    struct lexer lexer = lexer_over(bytes_of(tag), (struct sql_dialect){0});
    struct token words[2];
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = lexer_next(&lexer);
    return statement_traits((struct span){words, words + COUNT_OF(words)});
}
