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
    (void)running;
    (void)value;
    report_error(((struct place){diagnostics, "SET", 0}), "%s cannot be set", quotable(name));
    return NULL;
}
