#include "sets.h"

#include <stdlib.h>

static struct buffer references;

const struct settings *kept(const struct settings *settings)
{
    buffer_append(&references, &settings, sizeof(void *));
    return settings;
}

void sets_release(void)
{
    while (buffer_size(&references) > 0) {
        const struct settings *settings;
        memcpy(&settings, buffer_bytes(&references).data, sizeof(void *));
        buffer_consume(&references, sizeof(void *));
        settings_unref(settings);
    }
}

const struct settings *set_of(const char *text)
{
    struct settings_builder builder = {0};
    char *copy = xstrdup(text), *rest = copy;
    for (char *value; (value = strsep(&rest, ";")) != NULL && *value != '\0';) {
        const char *name = strsep(&value, "=");
        settings_add(&builder, name, value);
    }
    free(copy);
    return kept(settings_build(&builder));
}

const char *set_text(const struct settings *settings)
{
    static struct buffer text;
    buffer_free(&text);
    for (struct setting each = {0}; settings_next(settings, &each);)
        buffer_printf(&text, "%s%s=%s", buffer_size(&text) > 0 ? ";" : "", each.name, each.value);
    return buffer_string(&text);
}
