#include "rule_reader.h"

#include <stdlib.h>

#include "members.h"
#include "pattern.h"
#include "rule_hits.h"
#include "snapshot.h"
#include "text.h"
#include "value.h"

static const char *const pool_keys[] = {"pool_size", "query_timeout", "query_wait_timeout"};

static const struct config_rule *rule_named(const struct config *config, const char *name)
{
    for (size_t i = 0; config != NULL && i < config->rule_count; i++) {
        if (strcmp(config->rules[i].name, name) == 0)
            return &config->rules[i];
    }
    return NULL;
}

struct config_rule *rule_add(struct config *config, struct place place, const char *name)
{
    if (config->rule_count == CONFIG_MAX_RULES) {
        report_error(place, "there may be at most %d rules", CONFIG_MAX_RULES);
        return NULL;
    }
    const struct config_rule *namesake = rule_named(config, name);
    if (*name == '\0' || strlen(name) > CONFIG_MAX_RULE_NAME)
        report_error(place, "a rule name must have 1 to %d bytes", CONFIG_MAX_RULE_NAME);
    else if (namesake != NULL)
        report_error(place, "there already is a rule \"%s\", at %s:%zu", name, namesake->origin.file,
                     namesake->origin.line);
    config->rules = array_grown(config->rules, config->rule_count, sizeof *config->rules);
    struct config_rule *rule = &config->rules[config->rule_count++];
    *rule = (struct config_rule){.name = xstrdup(name), .origin = {xstrdup(place.file), place.line}};
    return rule;
}

/* Two things that YAML does to a text would leave a pattern that never matches. */
static void read_pattern(struct config_rule *rule, struct place place)
{
    size_t size = strlen(rule->pattern);
    while (size > 1 && rule->pattern[size - 1] == '\n')
        rule->pattern[--size] = '\0';
    if (strchr(rule->pattern, '\b') != NULL)
        report_error(place,
                     "the pattern has a backspace, which \\b becomes in double quotes; use single ones");
    else
        rule->compiled = pattern_compile(rule->pattern, place);
}

static void read_route(struct config_rule *rule, struct place place)
{
    if (is_one_of(rule->route, "primary replicas")) {
        rule->target = is_one_of(rule->route, "primary") ? TARGET_PRIMARY : TARGET_REPLICAS;
        return;
    }
    char *text = xstrdup(rule->route), *name;
    const char *problem = member_take_address(text, &name, &rule->port);
    if (problem != NULL)
        report_error(place, "route is primary, replicas or host[:port]: %s", problem);
    else
        rule->host = xstrdup(name);
    rule->target = TARGET_HOST;
    free(text);
}

static void check_word(struct place place, const char *key, const char *word)
{
    if (word != NULL && word[strspn(word, WORD_CHARACTERS)] != '\0')
        report_error(place, "%s is one word of letters, digits, _ and -", key);
}

bool cache_tag_is_valid(struct bytes tag)
{
    static const char allowed[] = WORD_CHARACTERS ".:";
    for (size_t i = 0; i < tag.size; i++) {
        if (memchr(allowed, tag.data[i], sizeof allowed - 1) == NULL)
            return false;
    }
    return tag.size > 0 && tag.size <= CONFIG_MAX_RULE_NAME;
}

static void check_cache_keys(const struct config_rule *rule, struct place place)
{
    bool has_good_tags = rule->cache_tags.count <= CONFIG_MAX_CACHE_TAGS;
    for (size_t i = 0; i < rule->cache_tags.count; i++)
        has_good_tags &= cache_tag_is_valid(bytes_of(rule->cache_tags.names[i]));
    if (!has_good_tags)
        report_error(place, "cache_tags has " CACHE_TAG_RULES);
    if (rule->cache_ttl == 0 && (rule->has.cache_swr || rule->has.cache_tags))
        report_error(place, "%s has no effect without cache_ttl",
                     rule->has.cache_swr ? "cache_swr" : "cache_tags");
}

static void check_actions(const struct config_rule *rule, struct place place)
{
    size_t actions = 0;
    for (const struct key *key = rule_keys.keys; key < rule_keys.keys + rule_keys.count; key++)
        actions += key->is_action && *key_flag(key, rule);
    if (actions == 0)
        report_error(place, "rule \"%s\" has no action, such as route, pool or reject", quotable(rule->name));
    else if (rule->reject != NULL && actions > 1)
        report_error(place, "a rule with reject can have no other action");
    else if (rule->has.read_consistency && rule->target == TARGET_PRIMARY)
        report_error(place, "read_consistency has no effect with route=primary");
    for (size_t i = 0; i < COUNT_OF(pool_keys) && rule->pool == NULL && rule->reject == NULL; i++) {
        if (*key_flag(key_find(&rule_keys, pool_keys[i]), rule))
            report_error(place, "%s has no effect without pool", pool_keys[i]);
    }
}

void rule_finish(struct config_rule *rule, struct place place)
{
    if (rule->pattern != NULL)
        read_pattern(rule, place);
    if (rule->route != NULL)
        read_route(rule, place);
    check_word(place, "hint", rule->hint);
    check_word(place, "pool", rule->pool);
    /* An empty list would hold for everybody. */
    for (const struct key *key = rule_keys.keys; key < rule_keys.keys + rule_keys.count; key++) {
        if (value_is_list(key) && *key_flag(key, rule) &&
            ((const struct name_list *)key_field(key, rule))->count == 0)
            report_error(place, "%s has no value", key->name);
    }
}

static void share_pool_keys(struct config_rule *rule, const struct config_rule *other, struct place place)
{
    for (size_t i = 0; i < COUNT_OF(pool_keys); i++) {
        const struct key *key = key_find(&rule_keys, pool_keys[i]);
        if (!*key_flag(key, other))
            continue;
        if (!*key_flag(key, rule))
            value_copy(key, key_field(key, rule), key_field(key, other));
        else if (other < rule && !value_equal(key, key_field(key, rule), key_field(key, other)))
            report_error(place, "rule \"%s\" gives pool \"%s\" another %s", other->name, rule->pool,
                         key->name);
    }
}

/* Also gives the host the spelling that its cluster has. */
static void check_target(const struct config *config, struct config_rule *rule, struct place place)
{
    bool has_cluster = false;
    for (const struct config_database *entry = NULL; (entry = snapshot_next_entry(config, entry)) != NULL;) {
        if (entry != config->fallback && rule->has.database &&
            !name_list_contains(&rule->database, entry->name))
            continue;
        has_cluster |= entry->cluster != NULL;
        const struct cluster_member *member =
            rule->host != NULL ? members_find(&entry->members, rule->host, rule->port) : NULL;
        if (member != NULL) {
            free(rule->host);
            rule->host = xstrdup(member->name);
            return;
        }
    }
    if (rule->host != NULL) {
        struct nearest nearest = {.word = rule->route};
        nearest_consider(&nearest, "primary");
        nearest_consider(&nearest, "replicas");
        report_error(place, "route \"%s\" is not a member of a cluster that the rule applies to%s",
                     quotable(rule->route), nearest.hint);
    } else if (!has_cluster && (rule->target == TARGET_REPLICAS || rule->has.read_consistency)) {
        report_warning(place, "%s has no effect: no database that the rule applies to has a cluster",
                       rule->target == TARGET_REPLICAS ? "route" : "read_consistency");
    }
}

static bool has_conditions(const struct config_rule *rule)
{
    for (const struct key *key = rule_keys.keys; key < rule_keys.keys + rule_keys.count; key++) {
        if (!key->is_action && *key_flag(key, rule))
            return true;
    }
    return false;
}

static void warn_if_idle(const struct config *config, const struct config_rule *rule, struct place place)
{
    if (rule > config->rules && !has_conditions(rule - 1))
        report_warning(place, "no rule from here on can match: rule \"%s\" has no condition", rule[-1].name);
    for (size_t i = 0; i < rule->database.count && config->fallback == NULL; i++) {
        if (config_database(config, rule->database.names[i]) == NULL)
            report_warning(place, "database \"%s\" has no entry", quotable(rule->database.names[i]));
    }
}

void rules_settle(const struct builder *builder, const struct config *running)
{
    static _Atomic uint64_t loads;
    struct config *config = builder->config;
    config->rules_serial = ++loads;
    for (size_t i = 0; i < config->rule_count; i++) {
        struct config_rule *rule = &config->rules[i];
        struct place place = builder_place_at(builder, &rule->origin);
        check_actions(rule, place);
        check_cache_keys(rule, place);
        check_target(config, rule, place);
        warn_if_idle(config, rule, place);
        for (size_t j = 0; rule->pool != NULL && j < config->rule_count; j++) {
            if (config->rules[j].pool != NULL && strcmp(config->rules[j].pool, rule->pool) == 0)
                share_pool_keys(rule, &config->rules[j], place);
        }
        const struct config_rule *earlier = rule_named(running, rule->name);
        rule->hits = rule_hits_share(earlier != NULL ? earlier->hits : NULL);
        config->has_routes |= rule->reject == NULL;
        config->has_rejections |= rule->reject != NULL;
    }
}

void rules_free(struct config *config)
{
    for (size_t i = 0; i < config->rule_count; i++) {
        struct config_rule *rule = &config->rules[i];
        record_free_fields(&rule_keys, rule);
        pattern_free(rule->compiled);
        rule_hits_release(rule->hits);
        free(rule->origin.file);
        free(rule->host);
        free(rule->name);
    }
    free(config->rules);
}
