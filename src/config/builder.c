#include "builder.h"

#include <stdlib.h>
#include <sys/param.h>
#include <uv.h>

#include "snapshot.h"
#include "value.h"

#define MOST_AUTOMATIC_WORKERS 8

void builder_start(struct builder *builder, const char *source, struct config_diagnostics *diagnostics)
{
    *builder = (struct builder){
        .config = snapshot_new(),
        .source = {diagnostics, source, 0},
        .places = xcalloc(setting_keys.count, sizeof *builder->places),
        .earlier_errors = diagnostics->errors,
    };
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

struct place builder_place_of(const struct builder *builder, const char *name)
{
    struct place place = builder->places[key_find(&setting_keys, name) - setting_keys.keys];
    return place.file != NULL ? place : builder->source;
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

static void warn_if_unusable(const struct builder *builder, const struct config_database *database)
{
    const struct config_settings *settings = &builder->config->settings;
    if (database->host == NULL && settings->unix_socket_dir == NULL)
        report_warning(builder_place_of(builder, "unix_socket_dir"),
                       "database \"%s\" cannot be reached: it has no host, and unix_socket_dir is empty",
                       database->name);
    if (database->user == NULL && settings->auth_type == AUTH_ANY)
        report_warning(builder_place_of(builder, "auth_type"),
                       "database \"%s\" cannot be used: auth_type = any needs a user in its entry",
                       database->name);
}

static void warn_of_dead_ends(const struct builder *builder)
{
    const struct config *config = builder->config;
    for (const struct config_database *database = NULL; (database = config_next_database(config, database));)
        warn_if_unusable(builder, database);
    if (config->fallback != NULL)
        warn_if_unusable(builder, config->fallback);

    bool needs_users = config->settings.auth_type != AUTH_ANY && config->settings.auth_type != AUTH_OWN_UID;
    if (needs_users && config->settings.auth_file == NULL && config->secrets == NULL)
        report_warning(builder_place_of(builder, "auth_type"), "no client can log in: auth_file is not set");
}

struct config *builder_finish(struct builder *builder, const struct config *running,
                              enum config_auth_file auth_file)
{
    struct config *config = builder->config;
    struct config_settings *settings = &config->settings;
    if (settings->workers == 0)
        settings->workers = (int)MAX(1, MIN(uv_available_parallelism() / 2, MOST_AUTOMATIC_WORKERS));
    if (settings->auth_file != NULL && settings->auth_type != AUTH_ANY)
        read_auth_file(builder, auth_file);

    /* After an error some values are missing, and warnings drawn from the rest would mislead. */
    if (builder_failed(builder)) {
        config_release(config);
        config = NULL;
    } else {
        snapshot_finish(config);
        if (running != NULL)
            keep_fixed_settings(builder, &running->settings);
        warn_of_dead_ends(builder);
    }
    for (size_t i = 0; i < setting_keys.count; i++)
        free((char *)builder->places[i].file);
    free(builder->places);
    return config;
}
