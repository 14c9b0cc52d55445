#include "config/rules.h"
#include "pattern.h"
#include "sql/verdict.h"

static bool admits(const struct name_list *list, const char *name)
{
    return list->count == 0 || name_list_contains(list, name);
}

static bool text_matches(const struct config_rule *rule, const struct rule_subject *subject)
{
    if (rule->hint == NULL && rule->compiled == NULL)
        return true;
    if (subject->text.size == 0 || (rule->hint != NULL && !sql_hint_has(subject->hint, rule->hint)))
        return false;
    enum search_result result =
        rule->compiled ? pattern_search(rule->compiled, subject->text) : PATTERN_FOUND;
    return result == PATTERN_FOUND || (result == PATTERN_UNDECIDED && rule->reject != NULL);
}

const struct config_rule *rules_match(const struct config *config, const struct rule_subject *subject)
{
    for (size_t i = 0; i < config->rule_count; i++) {
        const struct config_rule *rule = &config->rules[i];
        if (admits(&rule->user, subject->user) && admits(&rule->database, subject->database) &&
            admits(&rule->application_name, subject->application_name) && text_matches(rule, subject))
            return rule;
    }
    return NULL;
}

const struct config_rule *rules_find_pool(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->rule_count; i++) {
        if (config->rules[i].pool != NULL && strcmp(config->rules[i].pool, name) == 0)
            return &config->rules[i];
    }
    return NULL;
}
