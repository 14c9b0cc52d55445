#include "config/rules.h"
#include "pattern.h"

static bool admits(const struct name_list *list, const char *name)
{
    return list->count == 0 || name_list_contains(list, name);
}

static bool text_matches(const struct config_rule *rule, const struct rule_subject *subject, int64_t *effort)
{
    bool if_in_doubt = rule->reject != NULL;
    if (rule->hint != NULL && (subject->text.size == 0 || !sql_hint_has(subject->hint, rule->hint)))
        return subject->is_partial && if_in_doubt;
    if (rule->compiled == NULL)
        return true;
    if (subject->is_partial || subject->text.size == 0)
        return subject->is_partial && if_in_doubt;
    enum search_result result = pattern_search(rule->compiled, subject->text, effort);
    return result == PATTERN_FOUND || (result == PATTERN_UNDECIDED && if_in_doubt);
}

/* `efforts` has what is left to each rule; without it, each may spend what this text allows. */
static const struct config_rule *first_match(const struct config *config, const struct rule_subject *subject,
                                             int64_t *efforts)
{
    for (size_t i = 0; i < config->rule_count; i++) {
        const struct config_rule *rule = &config->rules[i];
        int64_t effort = pattern_effort_for(subject->text);
        if (admits(&rule->user, subject->user) && admits(&rule->database, subject->database) &&
            admits(&rule->application_name, subject->application_name) &&
            text_matches(rule, subject, efforts != NULL ? &efforts[i] : &effort))
            return rule;
    }
    return NULL;
}

/* Or a statement could hide behind another from `^`, or shelter under the rule that matches the other. */
static const struct config_rule *first_rejection_within(const struct config *config,
                                                        struct rule_subject subject)
{
    int64_t efforts[CONFIG_MAX_RULES];
    for (size_t i = 0; i < config->rule_count; i++)
        efforts[i] = pattern_effort_for(subject.text);
    for (struct bytes rest = subject.text; sql_next_statement(&rest, subject.dialect, &subject.text);) {
        const struct config_rule *rule = first_match(config, &subject, efforts);
        if (rule != NULL && rule->reject != NULL)
            return rule;
    }
    return NULL;
}

const struct config_rule *rules_match(const struct config *config, const struct rule_subject *subject)
{
    const struct config_rule *rule = first_match(config, subject, NULL);
    if (!config->has_rejections || (rule != NULL && rule->reject != NULL) ||
        !sql_may_have_several(subject->text))
        return rule;
    const struct config_rule *rejection = first_rejection_within(config, *subject);
    return rejection != NULL ? rejection : rule;
}

const struct config_rule *rules_find_pool(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->rule_count; i++) {
        if (config->rules[i].pool != NULL && strcmp(config->rules[i].pool, name) == 0)
            return &config->rules[i];
    }
    return NULL;
}
