/* Making the rules of a snapshot. */
#pragma once

#include "builder.h"
#include "config/rules.h"

/* Returns NULL, having reported it, past the limit. The rule moves when the next is added. */
struct config_rule *rule_add(struct config *config, struct place place, const char *name);
/* Once its keys have been set. */
void rule_finish(struct config_rule *rule, struct place place);
/* Once the whole file has been read without an error. `running` may be NULL. */
void rules_settle(const struct builder *builder, const struct config *running);
void rules_free(struct config *config);
