/* What a judge collects as it reads. */
#include "judge.h"

#include <stdlib.h>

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
