#include <stdlib.h>
#include <string.h>

#include "builder.h"
#include "text.h"

struct config *config_load(const char *path, const struct config *running, enum config_auth_file auth_file,
                           struct config_diagnostics *diagnostics)
{
    struct builder builder;
    builder_start(&builder, path, diagnostics);

    const char *extension = strrchr(path, '.');
    bool is_yaml = extension != NULL && is_one_of(extension, ".yaml .yml");
    if (is_yaml)
        read_yaml(&builder);
    else
        read_ini(&builder);

    /* Otherwise reloading a file that an editor has just emptied would drop every database. */
    if (!builder.has_settings_section && !builder_failed(&builder))
        report_error(builder.source, "the %s section is missing", is_yaml ? "\"settings\"" : "[pgbouncer]");
    if (builder.config->settings.conffile == NULL)
        builder.config->settings.conffile = xstrdup(path);
    return builder_finish(&builder, running, auth_file);
}

struct config *config_with_setting(const struct config *running, const char *name, const char *value,
                                   struct config_diagnostics *diagnostics)
{
    struct builder builder;
    builder_derive(&builder, running, "SET", diagnostics);
    const struct key *key = key_find(&setting_keys, name);
    if (key != NULL && key->applies == APPLIES_RESTART)
        report_error(builder.source, "changing %s needs a restart", key->name);
    else if (is_one_of(name, "conffile") && *value == '\0')
        report_error(builder.source, "conffile cannot be empty");
    else
        builder_set(&builder, builder.source, name, value);
    return builder_finish_derived(&builder, running, name);
}

void config_diagnostics_free(struct config_diagnostics *diagnostics)
{
    for (size_t i = 0; i < diagnostics->count; i++)
        free(diagnostics->items[i].text);
    free(diagnostics->items);
    config_release(diagnostics->rejected);
    *diagnostics = (struct config_diagnostics){0};
}
