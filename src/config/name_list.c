#include "name_list.h"

#include <stdlib.h>

#include "text.h"
#include "util/buffer.h"

static bool contains(const struct name_list *list, const char *name,
                     int (*compare)(const char *, const char *))
{
    for (size_t i = 0; i < list->count; i++) {
        if (compare(list->names[i], name) == 0)
            return true;
    }
    return false;
}

bool name_list_contains(const struct name_list *list, const char *name)
{
    return contains(list, name, strcmp);
}

bool name_list_contains_nocase(const struct name_list *list, const char *name)
{
    return contains(list, name, strcasecmp);
}

void name_list_set(struct name_list *list, char *const *names, size_t count)
{
    name_list_free(list);
    if (count == 0)
        return;
    struct buffer text = {0};
    list->names = xcalloc(count, sizeof *list->names);
    for (size_t i = 0; i < count; i++) {
        list->names[i] = xstrdup(names[i]);
        buffer_printf(&text, "%s%s", i > 0 ? ", " : "", names[i]);
    }
    list->count = count;
    list->text = xstrdup(buffer_string(&text));
    buffer_free(&text);
}

void name_list_set_text(struct name_list *list, const char *text)
{
    free(list->text);
    list->text = list->count > 0 ? xstrdup(text) : NULL;
}

static const char *split(char *cursor, const char *separators, char **names, size_t *count)
{
    while (*(cursor += strspn(cursor, BLANKS ",")) != '\0') {
        char *name = cursor;
        if (is_quote(*cursor)) {
            name = take_quoted(&cursor);
            if (name == NULL)
                return "a quote is not closed";
            if (strchr(name, ',') != NULL)
                return "quotes go around one name, not around the list";
        } else {
            cursor += strcspn(cursor, separators);
            if (*cursor != '\0')
                *cursor++ = '\0';
            name = trim(name);
        }
        if (*name != '\0')
            names[(*count)++] = name;
    }
    return NULL;
}

const char *name_list_parse(struct name_list *list, const char *text, const char *separators)
{
    char *copy = xstrdup(text);
    char **names = xcalloc(strlen(text) / 2 + 1, sizeof *names);
    size_t count = 0;
    const char *problem = split(copy, separators, names, &count);
    if (problem == NULL) {
        name_list_set(list, names, count);
        name_list_set_text(list, text);
    }
    free(names);
    free(copy);
    return problem;
}

void name_list_split_at_commas(struct name_list *list, const char *text)
{
    list->count = 1;
    for (const char *comma = text; (comma = strchr(comma, ',')) != NULL; comma++)
        list->count++;
    list->names = xcalloc(list->count, sizeof *list->names);
    for (size_t i = 0; i < list->count; i++) {
        text += strspn(text, BLANKS);
        size_t length = strcspn(text, ",");
        list->names[i] = trim(xmemdup(text, length));
        text += length + 1;
    }
}

void name_list_free(struct name_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->names[i]);
    free(list->names);
    free(list->text);
    list->names = NULL;
    list->count = 0;
    list->text = NULL;
}

bool name_list_equal(const struct name_list *a, const struct name_list *b)
{
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++) {
        if (strcmp(a->names[i], b->names[i]) != 0)
            return false;
    }
    return true;
}
