#include "builder.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>
#include <uv.h>

#include "access/hba_rules.h"
#include "access/ldap_reader.h"
#include "access/user_list.h"
#include "rules/rule_reader.h"
#include "snapshot.h"
#include "text.h"
#include "value.h"

#define MOST_AUTOMATIC_WORKERS 8

static struct builder builder_of(struct config *config, const char *source,
                                 struct config_diagnostics *diagnostics)
{
    return (struct builder){
        .config = config,
        .source = {diagnostics, source, 0},
        .places = xcalloc(setting_keys.count, sizeof(struct place)),
        .earlier_errors = diagnostics->errors,
    };
}

void builder_start(struct builder *builder, const char *source, struct config_diagnostics *diagnostics)
{
    *builder = builder_of(snapshot_new(), source, diagnostics);
}

void builder_derive(struct builder *builder, const struct config *running, const char *source,
                    struct config_diagnostics *diagnostics)
{
    *builder = builder_of(snapshot_derive(running), source, diagnostics);
}

bool builder_failed(const struct builder *builder)
{
    return builder->source.diagnostics->errors > builder->earlier_errors;
}

enum section builder_section(struct builder *builder, struct place place, const char *name)
{
    static const struct {
        const char *name;
        enum section section;
    } sections[] = {
        {"pgbouncer", SECTION_SETTINGS},  {"pgcarpool", SECTION_SETTINGS}, {"settings", SECTION_SETTINGS},
        {"databases", SECTION_DATABASES}, {"users", SECTION_USERS},        {"peers", SECTION_PEERS},
        {"rules", SECTION_RULES},
    };
    struct nearest nearest = {.word = name};
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        if (strcasecmp(name, sections[i].name) == 0) {
            builder->has_settings_section |= sections[i].section == SECTION_SETTINGS;
            return sections[i].section;
        }
        nearest_consider(&nearest, sections[i].name);
    }
    if (key_find(&setting_keys, name) != NULL && nearest.name == NULL)
        report_error(place, "%s is a setting, not a section", name);
    else
        report_error(place, "unknown section \"%s\"%s", quotable(name), nearest.hint);
    return SECTION_UNKNOWN;
}

const struct key *builder_set(struct builder *builder, struct place place, const char *name,
                              const char *value)
{
    const struct key *key = record_set(&setting_keys, &builder->config->settings, place, name, value);
    if (key != NULL) {
        struct place *kept = &builder->places[key - setting_keys.keys];
        free((char *)kept->file);
        *kept = (struct place){place.diagnostics, xstrdup(place.file), place.line};
    }
    return key;
}

void builder_set_unless_given(struct builder *builder, const char *name, const char *value)
{
    if (!*key_flag(key_find(&setting_keys, name), &builder->config->settings))
        builder_set(builder, builder->source, name, value);
}

struct place builder_place_of(const struct builder *builder, const char *name)
{
    struct place place = builder->places[key_find(&setting_keys, name) - setting_keys.keys];
    return place.file != NULL ? place : builder->source;
}

struct place builder_place_at(const struct builder *builder, const struct config_origin *origin)
{
    if (builder->config->loaded != NULL)
        return builder->source;
    return (struct place){builder->source.diagnostics, origin->file, origin->line};
}

static void keep_fixed_settings(struct builder *builder, const struct config_settings *running)
{
    struct config_settings *settings = &builder->config->settings;
    for (size_t i = 0; i < setting_keys.count; i++) {
        const struct key *key = &setting_keys.keys[i];
        const void *kept = key_field(key, running);
        if (key->applies != APPLIES_RESTART || value_equal(key, key_field(key, settings), kept))
            continue;
        char scratch[VALUE_SCRATCH_SIZE];
        const char *text = value_format(key, kept, scratch);
        report_warning(builder_place_of(builder, key->name), "changing %s needs a restart; it stays \"%s\"",
                       key->name, text != NULL ? text : "");
        value_copy(key, key_field(key, settings), kept);
        *key_flag(key, settings) = *key_flag(key, running);
    }
}

static void resolve_zeroes(struct config_settings *settings)
{
    if (settings->workers == 0)
        settings->workers = (int)MAX(1, MIN(uv_available_parallelism() / 2, MOST_AUTOMATIC_WORKERS));
    if (settings->max_packet_size == 0)
        settings->max_packet_size = INT_MAX;
}

static void read_ldap_setting(const struct builder *builder)
{
    struct config *config = builder->config;
    const char *text = config->settings.auth_ldap_options;
    if (text == NULL)
        return;
    struct place place = builder_place_of(builder, "auth_ldap_options");
    size_t errors = place.diagnostics->errors;
    char *copy = xstrdup(text);
    config->ldap = ldap_options_read(&(struct tokens){copy}, place);
    explicit_bzero(copy, strlen(text));
    free(copy);
    if (config->ldap != NULL)
        config->shown_ldap_options = ldap_options_without_password(text);
    else if (place.diagnostics->errors == errors)
        report_error(place, "auth_ldap_options has only separators");
}

static void read_hba_rules(const struct builder *builder)
{
    const struct config_settings *settings = &builder->config->settings;
    if (settings->auth_type == AUTH_HBA && settings->auth_hba_file != NULL)
        builder->config->hba = hba_rules_read(builder);
}

static struct config *end(struct builder *builder)
{
    for (size_t i = 0; i < setting_keys.count; i++)
        free((char *)builder->places[i].file);
    free(builder->places);
    if (!builder_failed(builder))
        return builder->config;
    struct config_diagnostics *diagnostics = builder->source.diagnostics;
    config_release(diagnostics->rejected);
    diagnostics->rejected = builder->config;
    return NULL;
}

/* After an error some values are missing, and complaints drawn from the rest would mislead. */
static void settle(const struct builder *builder)
{
    resolve_zeroes(&builder->config->settings);
    snapshot_finish(builder->config);
    if (!builder_failed(builder))
        check_settings(builder);
    read_ldap_setting(builder);
}

struct config *builder_finish(struct builder *builder, const struct config *running,
                              enum config_auth_file auth_file)
{
    settle(builder);
    if (!builder_failed(builder))
        rules_settle(builder, running);
    bool nobody_to_lose = running != NULL && user_list_is_empty(running->user_list);
    user_list_read(builder, nobody_to_lose ? AUTH_FILE_MAY_BE_MISSING : auth_file);
    read_hba_rules(builder);
    if (!builder_failed(builder)) {
        if (running != NULL)
            keep_fixed_settings(builder, &running->settings);
        warn_of_dead_ends(builder);
    }
    return end(builder);
}

struct config *builder_finish_derived(struct builder *builder, const struct config *running,
                                      const char *changed)
{
    struct config *config = builder->config;
    settle(builder);
    if (builder_failed(builder))
        return end(builder);

    bool uses_list = user_list_path(&config->settings) != NULL;
    if (is_one_of(changed, "auth_file") || uses_list != (user_list_path(&running->settings) != NULL))
        user_list_read(builder, AUTH_FILE_REQUIRED);
    else
        user_list_share(config, running);
    if (is_one_of(changed, "auth_type auth_hba_file auth_ident_file auth_ldap_options"))
        read_hba_rules(builder);
    else
        config->hba = hba_rules_retain(running->hba);
    if (!builder_failed(builder) && strncasecmp(changed, "auth_", strlen("auth_")) == 0)
        warn_of_dead_ends(builder);
    return end(builder);
}
