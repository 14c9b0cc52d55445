/* Assembles the verdict on a text. */
#include <stdlib.h>

#include "judge.h"

static uint32_t offset_after(const char *text, const struct token *token)
{
    return (uint32_t)(token->text + token->size - text);
}

static void judge_top_level(struct judge *judge, const char *text, struct span rest)
{
    struct sql_verdict *verdict = judge->verdict;
    uint32_t ordinal = 0;
    while (!span_empty(rest)) {
        struct span statement = take_statement(&rest);
        if (span_empty(statement))
            continue;
        uint32_t first_command = verdict->command_count;
        bool outdated = judge->outdates_catalog;
        if (!judge_statement(judge, statement) || outdated)
            judge->effects |= SQL_ANYTHING;
        for (uint32_t i = first_command; i < verdict->command_count; i++) {
            verdict->commands[i].ordinal = ordinal;
            verdict->commands[i].start = (uint32_t)(statement.at->text - text);
            verdict->commands[i].end = offset_after(text, statement.end - 1);
        }
        ordinal++;
    }
    for (uint32_t i = 0; i < verdict->command_count; i++)
        verdict->commands[i].last = verdict->commands[i].ordinal + 1 == ordinal;
}

void judge_text(struct judge *judge, struct bytes text)
{
    struct sql_verdict *verdict = judge->verdict;
    *verdict = (struct sql_verdict){0};
    enum token_kind ending;
    struct span tokens = span_of_text(text, judge->dialect, &ending);
    /* The server runs no part of a text that it cannot finish, but all of one that only we cannot read. */
    if (ending != TOKEN_UNFINISHED)
        judge_top_level(judge, text.data, tokens);
    if (ending != TOKEN_END)
        judge->effects |= SQL_ANYTHING | SQL_TEXT_MATTERS;
    if (ending == TOKEN_UNREADABLE)
        judge->effects |= SQL_CHANGES_CATALOG;
    /* Any string may be what some function goes on to run. */
    if (judge->effects & SQL_DYNAMIC) {
        judge->effects |= SQL_TEXT_MATTERS;
        judge_strings(judge, tokens);
    }
    free(tokens.at);
    verdict->settings = judge_take_settings(judge, &verdict->setting_count);
    verdict->effects = judge->effects | (verdict->setting_count > 0 ? SQL_TEXT_MATTERS : 0);
}

void sql_judge(struct bytes text, struct sql_dialect dialect, const struct sql_catalog *catalog,
               struct sql_verdict *verdict)
{
    struct judge judge = {.dialect = dialect, .reach = catalog_reach, .catalog = catalog, .verdict = verdict};
    judge_text(&judge, text);
}

void sql_verdict_free(struct sql_verdict *verdict)
{
    for (uint32_t i = 0; i < verdict->setting_count; i++)
        free(verdict->settings[i]);
    for (uint32_t i = 0; i < verdict->command_count; i++)
        free(verdict->commands[i].name);
    free(verdict->settings);
    free(verdict->name_parameters);
    free(verdict->commands);
    *verdict = (struct sql_verdict){0};
}

struct bytes sql_prepared_body(struct bytes prepare, struct sql_dialect dialect)
{
    /* AS is reserved, so neither the name nor a parameter's type holds one. */
    struct lexer lexer = lexer_over(prepare, dialect);
    struct token token;
    do
        token = lexer_next(&lexer);
    while (token.kind != TOKEN_END && !token_is(&token, "as"));
    return bytes_after(prepare, (size_t)(lexer_next(&lexer).text - prepare.data));
}
