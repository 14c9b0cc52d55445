#include "value.h"

#include <limits.h>
#include <stdlib.h>

#include "choices.h"
#include "name_list.h"
#include "util/buffer.h"

const char *const size_units[SIZE_UNITS] = {"", "kB", "MB", "GB"};

bool value_is_string(const struct key *key)
{
    return key->type == TYPE_TEXT || key->type == TYPE_SQL || key->type == TYPE_HOST ||
           key->type == TYPE_CLUSTER || key->type == TYPE_SECRET;
}

bool value_is_list(const struct key *key)
{
    return key->type == TYPE_LIST || key->type == TYPE_PHRASES;
}

static char *describe_choices(const struct choices *choices)
{
    struct buffer text = {0};
    for (size_t i = 0; i + 1 < choices->count; i++)
        buffer_printf(&text, "%s%s", i > 0 ? ", " : "", choices->names[i]);
    char *description = xasprintf("%s or %s", buffer_string(&text), choices->names[choices->count - 1]);
    buffer_free(&text);
    return description;
}

static char *describe_range(const struct key *key, const char *what)
{
    if (key->most < INT_MAX)
        return xasprintf("%s from %d to %d", what, key->least, key->most);
    return key->least > 0 ? xasprintf("%s from %d", what, key->least) : xstrdup(what);
}

char *value_describe(const struct key *key)
{
    if (choices_of(key) != NULL)
        return describe_choices(choices_of(key));
    switch (key->type) {
    case TYPE_BOOL:
        return xstrdup("on or off");
    case TYPE_COUNT:
        return describe_range(key, "a whole number");
    case TYPE_FILE_MODE:
        return xstrdup("an octal mode with its leading 0");
    case TYPE_DURATION:
        return describe_range(key, "seconds");
    case TYPE_SIZE:
        return key->most < INT_MAX
                   ? xasprintf("bytes, or a number with kB or MB, up to %d MB", key->most >> 20)
                   : xstrdup("bytes, or a number with kB, MB or GB");
    case TYPE_LIST:
        return xstrdup("a list");
    case TYPE_PHRASES:
        return xstrdup("names separated by commas");
    case TYPE_BUDGET:
        return xstrdup("off, a whole number, or a share from 1% to 100%");
    case TYPE_SQL:
        return xstrdup("SQL");
    default:
        return key->most < INT_MAX ? xasprintf("text of up to %d bytes", key->most) : xstrdup("text");
    }
}

static const char *format_size(uint64_t size, char scratch[VALUE_SCRATCH_SIZE])
{
    size_t unit = 0;
    for (; size > 0 && size % 1024 == 0 && unit + 1 < COUNT_OF(size_units); unit++)
        size /= 1024;
    snprintf(scratch, VALUE_SCRATCH_SIZE, "%llu%s", (unsigned long long)size, size_units[unit]);
    return scratch;
}

static const char *format_budget(const struct connection_budget *budget, char scratch[VALUE_SCRATCH_SIZE])
{
    snprintf(scratch, VALUE_SCRATCH_SIZE, "%d%s", budget->amount, budget->is_percent ? "%" : "");
    return budget->amount > 0 ? scratch : "off";
}

const char *value_format(const struct key *key, const void *field, char scratch[VALUE_SCRATCH_SIZE])
{
    if (value_is_string(key))
        return *(char *const *)field;
    if (choices_of(key) != NULL)
        return choices_of(key)->names[*(const int *)field];
    switch (key->type) {
    case TYPE_BOOL:
        return *(const bool *)field ? "1" : "0";
    case TYPE_DURATION:
        snprintf(scratch, VALUE_SCRATCH_SIZE, "%g", (double)*(const uint64_t *)field / 1e6);
        return scratch;
    case TYPE_LIST:
    case TYPE_PHRASES:
        return ((const struct name_list *)field)->text;
    case TYPE_SIZE:
        return format_size(*(const uint64_t *)field, scratch);
    case TYPE_BUDGET:
        return format_budget(field, scratch);
    default:
        snprintf(scratch, VALUE_SCRATCH_SIZE, "%d", *(const int *)field);
        return scratch;
    }
}

static size_t scalar_size(const struct key *key)
{
    if (key->type == TYPE_BOOL)
        return sizeof(bool);
    if (key->type == TYPE_BUDGET)
        return sizeof(struct connection_budget);
    return key->type == TYPE_DURATION || key->type == TYPE_SIZE ? sizeof(uint64_t) : sizeof(int);
}

bool value_equal(const struct key *key, const void *a, const void *b)
{
    if (value_is_list(key))
        return name_list_equal(a, b);
    if (key->type == TYPE_BUDGET) {
        const struct connection_budget *first = a, *second = b;
        return first->amount == second->amount && first->is_percent == second->is_percent;
    }
    if (!value_is_string(key))
        return memcmp(a, b, scalar_size(key)) == 0;
    const char *first = *(char *const *)a;
    const char *second = *(char *const *)b;
    return first != NULL && second != NULL ? strcmp(first, second) == 0 : first == second;
}

void value_copy(const struct key *key, void *field, const void *source)
{
    value_free(key, field);
    if (value_is_list(key)) {
        const struct name_list *list = source;
        name_list_set(field, list->names, list->count);
        name_list_set_text(field, list->text);
    } else if (value_is_string(key)) {
        *(char **)field = xstrdup(*(char *const *)source);
    } else {
        memcpy(field, source, scalar_size(key));
    }
}

void value_free(const struct key *key, void *field)
{
    if (value_is_list(key)) {
        name_list_free(field);
    } else if (value_is_string(key)) {
        free_secret(*(char **)field);
        *(char **)field = NULL;
    }
}
