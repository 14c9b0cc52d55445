/* An entry written on one line, as `key=value key='value'`. */
#include <string.h>

#include "builder.h"
#include "text.h"
#include "value.h"

#define QUOTING_HINT "a value with blanks goes in single quotes"

/* Blanks may follow `=`, so in `dbname= password=x` the name of the database would be the password. */
static bool starts_pair(const struct key_table *keys, char *text)
{
    char *end = text + strspn(text, WORD_CHARACTERS);
    if (*skip_blanks(end) != '=')
        return false;
    char after = *end;
    *end = '\0';
    bool known = key_find(keys, text) != NULL;
    *end = after;
    return known;
}

/* `*cursor` is just after the `=`. Returns NULL if a quote is not closed where the value ends. */
static char *take_value(const struct key_table *keys, char **cursor)
{
    char *value = skip_blanks(*cursor);
    if (value > *cursor && starts_pair(keys, value))
        return value + strlen(value);
    if (*value == '\'') {
        *cursor = value;
        return take_quoted(cursor);
    }
    *cursor = value + strcspn(value, BLANKS);
    if (**cursor != '\0')
        *(*cursor)++ = '\0';
    return value;
}

/* Returns the key and moves past its `=`, or returns NULL and moves past the word. */
static const char *take_key(char **cursor)
{
    char *name = *cursor;
    char *end = name + strspn(name, WORD_CHARACTERS);
    char *equals = skip_blanks(end);
    if (end == name || *equals != '=') {
        *cursor = name + strcspn(name, BLANKS);
        return NULL;
    }
    *end = '\0';
    *cursor = equals + 1;
    return name;
}

/* Other connection strings have double quotes, and commas or semicolons between their pairs. */
static void warn_of_other_syntax(const struct key_table *keys, const struct key *key, struct place place,
                                 char *value)
{
    size_t length = strlen(value);
    if (length > 1 && value[0] == '"' && value[length - 1] == '"' && !value_is_list(key))
        report_warning(place, "the double quotes are part of the value of %s; an entry takes single ones",
                       key->name);
    if (key->type == TYPE_SQL || key->type == TYPE_SECRET || strcmp(key->name, "pattern") == 0)
        return;
    for (char *mark = value; (mark = strpbrk(mark, ",;")) != NULL; mark++) {
        if ((mark[1] == '\0' && mark > value) || starts_pair(keys, mark + 1)) {
            report_warning(place, "the \"%c\" is part of the value of %s; blanks separate the pairs", *mark,
                           key->name);
            return;
        }
    }
}

void entry_set_pairs(struct entry *entry, struct place place, char *pairs)
{
    if (config_is_url(pairs)) {
        report_error(place, "an entry is written as key=value pairs, not as a URL");
        return;
    }
    const char *last_key = NULL;
    bool reported_stray = false;
    while (*(pairs = skip_blanks(pairs)) != '\0' && !starts_comment(*pairs)) {
        if (strcmp(pairs, "\\") == 0) {
            report_error(place, "an entry cannot be continued on the next line");
            return;
        }
        const char *name = take_key(&pairs);
        if (name == NULL) {
            if (!reported_stray)
                report_error(place, "expected key=value%s%s; " QUOTING_HINT,
                             last_key ? " after the value of " : "", last_key ? last_key : "");
            reported_stray = true;
            continue;
        }
        bool is_quoted = *skip_blanks(pairs) == '\'';
        char *value = take_value(entry->keys, &pairs);
        if (value == NULL) {
            report_error(place, "a quote is not closed; inside quotes, write one as ''");
            return;
        }
        const struct key *key = key_find(entry->keys, name);
        if (key != NULL && !is_quoted)
            warn_of_other_syntax(entry->keys, key, place, value);
        entry_set(entry, place, name, value);
        if (key != NULL)
            last_key = name;
    }
}
