#include "session/settings.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "sql/verdict.h"
#include "util/intern.h"
#include "wire/writer.h"

/* The interned bytes: this, then a terminated name and value for each entry, in the order of `compare`. */
struct summary {
    uint64_t parse_context;
    uint64_t alike_size; /* of the entries before application_name, which sorts last */
};

static const struct interned *string_of(const struct settings *settings)
{
    return (const struct interned *)settings;
}

static struct summary summary_of(const struct settings *settings)
{
    struct summary summary = {0};
    if (settings != NULL)
        memcpy(&summary, string_of(settings)->data, sizeof summary);
    return summary;
}

static const char *entries_of(const struct settings *settings)
{
    return settings ? string_of(settings)->data + sizeof(struct summary) : "";
}

size_t settings_size(const struct settings *settings)
{
    return settings ? string_of(settings)->size - sizeof(struct summary) : 0;
}

const struct settings *settings_ref(const struct settings *settings)
{
    return (const struct settings *)interned_ref(string_of(settings));
}

void settings_unref(const struct settings *settings)
{
    interned_unref(string_of(settings));
}

void settings_replace(const struct settings **slot, const struct settings *fresh)
{
    settings_unref(*slot);
    *slot = fresh;
}

static const char *after(const char *text)
{
    return text + strlen(text) + 1;
}

bool settings_next(const struct settings *settings, struct setting *setting)
{
    const char *name = setting->value ? after(setting->value) : entries_of(settings);
    if (name == entries_of(settings) + settings_size(settings))
        return false;
    *setting = (struct setting){name, after(name)};
    return true;
}

static struct setting find_setting(const struct settings *settings, const char *name)
{
    for (struct setting each = {0}; settings_next(settings, &each);) {
        if (strcasecmp(each.name, name) == 0)
            return each;
    }
    return (struct setting){0};
}

const char *settings_get(const struct settings *settings, const char *name)
{
    return find_setting(settings, name).value;
}

const char *settings_spelling(const struct settings *settings, const char *name)
{
    return find_setting(settings, name).name;
}

struct bytes settings_likeness(const struct settings *settings)
{
    return (struct bytes){entries_of(settings), summary_of(settings).alike_size};
}

bool settings_alike(const struct settings *a, const struct settings *b)
{
    return a == b || bytes_equal(settings_likeness(a), settings_likeness(b));
}

uint64_t settings_parse_context(const struct settings *settings)
{
    return summary_of(settings).parse_context;
}

/* The server notices a new search_path itself, but then plans anew at each change. */
bool setting_shapes_statements(const char *name)
{
    return sql_setting_affects_parsing(name) || strcmp(name, "search_path") == 0;
}

bool setting_is_custom(const char *name)
{
    return strchr(name, '.') != NULL;
}

bool setting_is_identity(const char *name)
{
    return strcmp(name, ROLE) == 0 || strcmp(name, SESSION_AUTHORIZATION) == 0;
}

static bool is_backend_option(const char *name)
{
    static const char *const names[] = {
        "ignore_system_indexes",     "jit_debugging_support", "jit_profiling_support",
        "local_preload_libraries",   "log_connections",       "log_disconnections",
        "session_preload_libraries", "post_auth_delay",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    return false;
}

static const struct settings *select_by_option(const struct settings *settings, bool wanted)
{
    struct settings_builder builder = {0};
    for (struct setting each = {0}; settings_next(settings, &each);) {
        if (is_backend_option(each.name) == wanted)
            settings_add(&builder, each.name, each.value);
    }
    return settings_build(&builder);
}

const struct settings *settings_backend_options(const struct settings *settings)
{
    return select_by_option(settings, true);
}

const struct settings *settings_without_backend_options(const struct settings *settings)
{
    return select_by_option(settings, false);
}

void settings_add(struct settings_builder *builder, const char *name, const char *value)
{
    put_cstring(&builder->entries, name);
    put_byte(&builder->entries, value != NULL);
    put_cstring(&builder->entries, value ? value : "");
    builder->count++;
}

void settings_add_lower_case(struct settings_builder *builder, const char *name, const char *value)
{
    size_t offset = buffer_size(&builder->entries);
    settings_add(builder, name, value);
    for (char *c = builder->entries.data + builder->entries.start + offset; *c != '\0'; c++)
        *c = (char)tolower((unsigned char)*c);
}

void settings_add_all(struct settings_builder *builder, const struct settings *settings)
{
    for (struct setting each = {0}; settings_next(settings, &each);)
        settings_add(builder, each.name, each.value);
}

void settings_builder_free(struct settings_builder *builder)
{
    buffer_free(&builder->entries);
    builder->count = 0;
}

static bool is_application_name(const char *name)
{
    return strcasecmp(name, APPLICATION_NAME) == 0;
}

static int settings_order(const char *a, const char *b)
{
    int order = strcasecmp(a, b);
    int last = order == 0 ? 0 : is_application_name(a) - is_application_name(b);
    return last != 0 ? last : order;
}

/* Equal names keep the order in which they were added, which is that of their addresses. */
static int compare(const void *left, const void *right)
{
    const struct setting *a = left, *b = right;
    int order = settings_order(a->name, b->name);
    return order != 0 ? order : (a->name > b->name) - (a->name < b->name);
}

static const struct settings *intern_sorted(const struct setting *sorted, size_t count)
{
    struct buffer bytes = {0};
    struct summary summary = {0};
    buffer_extend(&bytes, sizeof summary);
    for (size_t i = 0; i < count; i++) {
        bool overridden = i + 1 < count && strcasecmp(sorted[i].name, sorted[i + 1].name) == 0;
        if (overridden || sorted[i].value == NULL)
            continue;
        size_t start = buffer_size(&bytes);
        put_cstring(&bytes, sorted[i].name);
        put_cstring(&bytes, sorted[i].value);
        if (!is_application_name(sorted[i].name))
            summary.alike_size = buffer_size(&bytes) - sizeof summary;
        if (setting_shapes_statements(sorted[i].name))
            summary.parse_context =
                hash_more(summary.parse_context, bytes.data + start, buffer_size(&bytes) - start);
    }
    memcpy(bytes.data, &summary, sizeof summary);
    const struct interned *string =
        buffer_size(&bytes) > sizeof summary ? intern(buffer_bytes(&bytes)) : NULL;
    buffer_free(&bytes);
    return (const struct settings *)string;
}

const struct settings *settings_build(struct settings_builder *builder)
{
    struct setting *list = xmalloc(builder->count * sizeof *list);
    struct reader reader = reader_over(buffer_bytes(&builder->entries));
    for (size_t i = 0; i < builder->count; i++) {
        list[i].name = reader_cstring(&reader);
        bool has_value = reader_byte(&reader);
        const char *value = reader_cstring(&reader);
        list[i].value = has_value ? value : NULL;
    }
    qsort(list, builder->count, sizeof *list, compare);
    const struct settings *settings = intern_sorted(list, builder->count);
    free(list);
    settings_builder_free(builder);
    return settings;
}

const struct settings *settings_with(const struct settings *settings, const char *name, const char *value)
{
    struct settings_builder builder = {0};
    settings_add_all(&builder, settings);
    settings_add(&builder, name, value);
    return settings_build(&builder);
}

const struct settings *settings_merge(const struct settings *base, const struct settings *overrides)
{
    if (base == NULL || overrides == NULL)
        return settings_ref(base ? base : overrides);
    struct settings_builder builder = {0};
    settings_add_all(&builder, base);
    settings_add_all(&builder, overrides);
    return settings_build(&builder);
}

struct settings_diff settings_diff(const struct settings *before, const struct settings *after_change)
{
    struct settings_diff diff = {.sets = {before, after_change}};
    for (int i = 0; i < 2; i++)
        diff.more[i] = settings_next(diff.sets[i], &diff.next[i]);
    return diff;
}

bool settings_next_change(struct settings_diff *diff, struct setting *change)
{
    while (diff->more[0] || diff->more[1]) {
        int order = !diff->more[0]   ? 1
                    : !diff->more[1] ? -1
                                     : settings_order(diff->next[0].name, diff->next[1].name);
        bool same = order == 0 && strcmp(diff->next[0].value, diff->next[1].value) == 0;
        *change = order < 0 ? (struct setting){diff->next[0].name, NULL} : diff->next[1];
        if (order <= 0)
            diff->more[0] = settings_next(diff->sets[0], &diff->next[0]);
        if (order >= 0)
            diff->more[1] = settings_next(diff->sets[1], &diff->next[1]);
        if (!same)
            return true;
    }
    return false;
}

void settings_put_changes(struct buffer *out, const struct settings *known, const struct settings *current)
{
    struct settings_diff diff = settings_diff(known, current);
    for (struct setting change; settings_next_change(&diff, &change);) {
        if (change.value != NULL)
            put_parameter_status(out, change.name, change.value);
    }
}
