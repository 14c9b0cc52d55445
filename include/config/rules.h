/* The [rules] section: what happens to a statement, by who sends it and what it says. */
#pragma once

#include "config/config.h"
#include "sql/verdict.h"

#define CONFIG_MAX_RULES 256
#define CONFIG_MAX_RULE_NAME 63
#define CONFIG_MAX_CACHE_TAGS 8
#define CACHE_TAG_RULES "up to 8 tags, each of 1 to 63 letters, digits and _-.:"

enum rule_target {
    TARGET_DEFAULT,
    TARGET_PRIMARY,
    TARGET_REPLICAS,
    TARGET_HOST,
};

/* Every rule that names a pool has all that any of them says of it; `has` tells what the rule itself says. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the fields follow the table's order. */
struct config_rule {
    char *name;
#define CONDITION CONFIG_FIELD
#define ACTION CONFIG_FIELD
#include "config/rule_keys.def"
#undef CONDITION
#undef ACTION
    struct {
#define CONDITION CONFIG_FLAG
#define ACTION CONFIG_FLAG
#include "config/rule_keys.def"
#undef CONDITION
#undef ACTION
    } has;
    enum rule_target target; /* this and the next two are `route`, taken apart */
    char *host;
    int port; /* 0 = any */

    /* Private. */
    struct config_origin origin;
    struct pattern *compiled;
    struct rule_hits *hits;
};

/* With an empty text, no rule that has a pattern or a hint matches. */
struct rule_subject {
    const char *user;
    const char *database;
    const char *application_name;
    struct bytes text; /* in any encoding */
    struct bytes hint; /* as sql_hint gives it */
    struct sql_dialect dialect;
    bool is_partial; /* the text is only the start of the statement */
};

static inline bool config_has_rules(const struct config *config)
{
    return config->rule_count > 0;
}

/* Whether any rule does something other than reject. */
static inline bool config_has_routes(const struct config *config)
{
    return config->has_routes;
}

static inline bool config_has_rejections(const struct config *config)
{
    return config->has_rejections;
}

/* The first rule whose conditions all hold, or NULL; but a rule that would reject one of several statements,
 * taken alone, goes before that. What cannot be told, of a partial text or by a search that runs into its
 * limit, holds in a rule that rejects and in no other. */
const struct config_rule *rules_match(const struct config *config, const struct rule_subject *subject);
/* A rule that names the pool, or NULL. */
const struct config_rule *rules_find_pool(const struct config *config, const char *name);

/* From any thread. A reload keeps the count of a rule whose name stays. */
void rule_count_hit(const struct config_rule *rule);
uint64_t rule_hit_count(const struct config_rule *rule);

bool cache_tag_is_valid(struct bytes tag);

enum rule_part {
    RULE_CONDITIONS,
    RULE_ACTIONS,
};

/* Appends `key=value` pairs. */
void rule_describe(struct buffer *out, const struct config_rule *rule, enum rule_part part);
