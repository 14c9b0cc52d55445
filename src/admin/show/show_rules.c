/* SHOW RULES. */
#include "config/rules.h"
#include "show.h"

static void cell_part(struct table *table, const struct config_rule *rule, enum rule_part part)
{
    struct buffer text = {0};
    rule_describe(&text, rule, part);
    cell_text(table, buffer_string(&text));
    buffer_free(&text);
}

static void show_rules(struct table *table)
{
    for (size_t i = 0; i < registry.config->rule_count; i++) {
        const struct config_rule *rule = &registry.config->rules[i];
        cell_text(table, rule->name);
        cell_part(table, rule, RULE_CONDITIONS);
        cell_part(table, rule, RULE_ACTIONS);
        cell_number(table, (long long)rule_hit_count(rule));
    }
}

const struct topic rule_topics[] = {
    {"RULES", "name conditions action hits:q", show_rules},
    {0},
};
