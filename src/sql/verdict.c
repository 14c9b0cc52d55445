/* Assembles the verdict on a text. */
#include <stdlib.h>

#include "judge.h"

struct setting_set {
    UT_hash_handle hh;
    char *name;
};

void judge_add_setting(struct judge *judge, const char *name)
{
    struct setting_set *entry;
    HASH_FIND_STR(judge->settings, name, entry);
    if (entry != NULL)
        return;
    entry = xmalloc(sizeof *entry);
    entry->name = xstrdup(name);
    HASH_ADD_KEYPTR(hh, judge->settings, entry->name, strlen(name), entry);
}

char **judge_take_settings(struct judge *judge, uint32_t *count)
{
    char **names = NULL;
    struct setting_set *entry = judge->settings;
    HASH_CLEAR(hh, judge->settings);
    for (*count = 0; entry != NULL; ++*count) {
        struct setting_set *next = entry->hh.next;
        names = array_grown(names, *count, sizeof *names);
        names[*count] = entry->name;
        free(entry);
        entry = next;
    }
    return names;
}

void judge_add_command(struct judge *judge, enum sql_command_kind kind, const char *name, bool local)
{
    if (judge->in_body) {
        judge->effects |= SQL_DYNAMIC;
        return;
    }
    struct sql_verdict *verdict = judge->verdict;
    verdict->commands = array_grown(verdict->commands, verdict->command_count, sizeof *verdict->commands);
    verdict->commands[verdict->command_count++] =
        (struct sql_command){.kind = kind, .local = local, .name = xstrdup(name)};
    judge->effects |= SQL_HAS_COMMANDS | SQL_TEXT_MATTERS;
}

void judge_add_name_parameter(struct judge *judge, uint16_t number)
{
    struct sql_verdict *verdict = judge->verdict;
    verdict->name_parameters = array_grown(verdict->name_parameters, verdict->name_parameter_count,
                                           sizeof *verdict->name_parameters);
    verdict->name_parameters[verdict->name_parameter_count++] = number;
}

void judge_reach_token(struct judge *judge, const struct token *name, unsigned facets)
{
    char text[SQL_NAME_SIZE];
    token_name(name, judge->dialect, text);
    judge->reach(judge, text, facets);
}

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

const char *sql_verdict_name(uint32_t effects)
{
    const uint32_t state = SQL_SETS_NAMED | SQL_SETS_CUSTOM | SQL_SETS_ANY | SQL_ADVISORY_LOCKS |
                           SQL_TEMP_OBJECTS | SQL_HELD_CURSORS | SQL_LISTENS | SQL_UNLISTENS | SQL_RELEASES |
                           SQL_DYNAMIC | SQL_HAS_COMMANDS;
    if (effects & SQL_OPAQUE)
        return "opaque";
    if (effects & state)
        return "stateful";
    return sql_is_read(effects) ? "read" : "write";
}

void sql_describe_effects(struct buffer *out, uint32_t effects)
{
    static const struct {
        uint32_t effects;
        const char *words;
    } meanings[] = {
        {SQL_WRITES, "writes or locks"},
        {SQL_ADVANCES_SEQUENCE, "advances a sequence"},
        {SQL_READS_SEQUENCE, "reads lastval or currval"},
        {SQL_NOTIFIES, "notifies"},
        {SQL_SETS_NAMED | SQL_SETS_CUSTOM | SQL_SETS_ANY | SQL_SETS_LOCAL, "changes settings"},
        {SQL_ADVISORY_LOCKS, "takes advisory locks"},
        {SQL_TEMP_OBJECTS, "creates temporary objects"},
        {SQL_HELD_CURSORS, "declares held cursors"},
        {SQL_LISTENS | SQL_UNLISTENS, "concerns channels"},
        {SQL_RELEASES, "releases locks or cursors"},
        {SQL_DYNAMIC, "runs dynamic SQL"},
        {SQL_OPAQUE, "runs code that cannot be read"},
        {SQL_CHANGES_CATALOG, "changes the catalog"},
        {SQL_CONTROLS_TRANSACTION, "controls the transaction"},
        {SQL_BACKEND_BOUND, "depends on its backend"},
        {SQL_PRIMARY_ONLY, "needs the primary"},
        {SQL_HAS_COMMANDS, "resets settings or uses prepared statements by name"},
    };
    const char *separator = "";
    for (size_t i = 0; i < COUNT_OF(meanings); i++) {
        if (effects & meanings[i].effects) {
            buffer_printf(out, "%s%s", separator, meanings[i].words);
            separator = ", ";
        }
    }
}
