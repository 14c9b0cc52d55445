#include "describe.h"

#include <stdlib.h>

#include "util/buffer.h"

static const char *const effect_names[] = {
    "writes",     "advances",     "reads_sequence", "notifies", "sets_named", "sets_custom", "sets_any",
    "sets_local", "sets_parsing", "locks",          "temp",     "held",       "listens",     "unlistens",
    "releases",   "dynamic",      "opaque",         "ddl",      "controls",   "begins",      "bound",
};

static const char *const command_names[] = {
    "prepare", "execute", "deallocate", "deallocate_all", "reset", "reset_all", "discard_all",
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

char *describe_verdict(const struct sql_verdict *verdict)
{
    struct buffer line = {0};
    uint32_t effects = verdict->effects;
    if (sql_is_read(effects))
        buffer_printf(&line, " read");
    if ((effects & SQL_ANYTHING) == SQL_ANYTHING) {
        buffer_printf(&line, " anything");
        effects &= ~(uint32_t)SQL_ANYTHING;
    }
    for (size_t i = 0; i < COUNT_OF(effect_names); i++)
        if (effects & 1U << i)
            buffer_printf(&line, " %s", effect_names[i]);
    if (effects & SQL_PRIMARY_ONLY)
        buffer_printf(&line, " primary");
    if (verdict->setting_count > 0)
        qsort(verdict->settings, verdict->setting_count, sizeof(char *), compare_names);
    for (uint32_t i = 0; i < verdict->setting_count; i++)
        buffer_printf(&line, " [%s]", verdict->settings[i]);
    for (uint32_t i = 0; i < verdict->name_parameter_count; i++)
        buffer_printf(&line, " $%u", verdict->name_parameters[i]);
    for (uint32_t i = 0; i < verdict->command_count; i++) {
        const struct sql_command *command = &verdict->commands[i];
        buffer_printf(&line, " %s%s(%s)", command->local ? "local_" : "", command_names[command->kind],
                      command->name ? command->name : "");
    }
    char *description = xstrdup(buffer_string(&line) + 1);
    buffer_free(&line);
    return description;
}
