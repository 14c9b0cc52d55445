/* What follows the reading: checking the whole, and the files that the settings name. */
#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>
#include <uv.h>

#include "access/hba_rules.h"
#include "access/ldap_reader.h"
#include "access/user_list.h"
#include "builder.h"
#include "rules/rule_reader.h"
#include "snapshot.h"
#include "text.h"
#include "value.h"

#define MOST_AUTOMATIC_WORKERS 8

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
