#include "builder.h"

#include <stdlib.h>

#include "snapshot.h"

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
