#include "absences.h"
#include "pattern.h"

enum {
    MAX_STATEMENTS = 500000 /* in one text; what follows is in doubt */
};

static bool admits(const struct name_list *list, const char *name)
{
    return list->count == 0 || name_list_contains(list, name);
}

struct matching {
    const struct config *config;
    const struct rule_subject *subject;
    int64_t *efforts;          /* what is left to each rule; if NULL, each may spend what this text allows */
    struct absences *absences; /* NULL until a pattern is reached */
};

static enum search_result search(struct matching *matching, size_t index)
{
    const struct pattern *pattern = matching->config->rules[index].compiled;
    struct bytes text = matching->subject->text;
    bool is_remembered = !pattern_tells_digits_apart(pattern);
    if (is_remembered && matching->absences == NULL)
        matching->absences = absences_in(matching->config, text);
    if (is_remembered && absences_have(matching->absences, index))
        return PATTERN_ABSENT;
    int64_t effort = pattern_effort_for(text);
    enum search_result result =
        pattern_search(pattern, text, matching->efforts ? &matching->efforts[index] : &effort);
    if (is_remembered && result == PATTERN_ABSENT)
        absences_add(matching->absences, index);
    return result;
}

static bool holds(struct matching *matching, size_t index)
{
    const struct config_rule *rule = &matching->config->rules[index];
    const struct rule_subject *subject = matching->subject;
    if (!admits(&rule->user, subject->user) || !admits(&rule->database, subject->database) ||
        !admits(&rule->application_name, subject->application_name))
        return false;
    bool if_in_doubt = rule->reject != NULL;
    if (rule->hint != NULL && (subject->text.size == 0 || !sql_hint_has(subject->hint, rule->hint)))
        return subject->is_partial && if_in_doubt;
    if (rule->compiled == NULL)
        return true;
    if (subject->is_partial || subject->text.size == 0)
        return subject->is_partial && if_in_doubt;
    enum search_result result = search(matching, index);
    return result == PATTERN_FOUND || (result == PATTERN_UNDECIDED && if_in_doubt);
}

static const struct config_rule *first_match(struct matching matching)
{
    for (size_t i = 0; i < matching.config->rule_count; i++) {
        if ((matching.absences == NULL || !absences_have(matching.absences, i)) && holds(&matching, i))
            return &matching.config->rules[i];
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
    struct bytes rest = subject.text;
    for (size_t count = 0;
         count <= MAX_STATEMENTS && sql_next_statement(&rest, subject.dialect, &subject.text); count++) {
        subject.is_partial |= count == MAX_STATEMENTS;
        const struct config_rule *rule = first_match((struct matching){config, &subject, efforts});
        if (rule != NULL && rule->reject != NULL)
            return rule;
    }
    return NULL;
}

const struct config_rule *rules_match(const struct config *config, const struct rule_subject *subject)
{
    const struct config_rule *rule = first_match((struct matching){config, subject});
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
