/* A rule written out again, as an ini file has it. */
#include "config/rules.h"
#include "text.h"
#include "value.h"

static void put_value(struct buffer *out, const char *value)
{
    const char *quote = strpbrk(value, BLANKS "'") != NULL ? "'" : "";
    buffer_printf(out, "%s", quote);
    for (const char *c = value; *c != '\0'; c++)
        buffer_printf(out, *c == '\'' ? "'%c" : "%c", *c);
    buffer_printf(out, "%s", quote);
}

void rule_describe(struct buffer *out, const struct config_rule *rule, enum rule_part part)
{
    const char *separator = "";
    for (const struct key *key = rule_keys.keys; key < rule_keys.keys + rule_keys.count; key++) {
        if (!*key_flag(key, rule) || key->is_action != (part == RULE_ACTIONS))
            continue;
        char scratch[VALUE_SCRATCH_SIZE];
        buffer_printf(out, "%s%s=", separator, key->name);
        put_value(out, value_format(key, key_field(key, rule), scratch));
        separator = " ";
    }
}
