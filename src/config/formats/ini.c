/* PgBouncer's ini format. No message quotes a line that was not understood, as it may hold a password. */
#include <ctype.h>
#include <string.h>

#include "builder.h"
#include "text.h"
#include "value.h"

#define INCLUDE "%include"

struct ini {
    struct builder *builder;
    enum section section;
    bool in_section;
    bool past_limit;
    size_t file_count;
    size_t total_size;
    struct text_file files[MAX_INCLUDE_DEPTH + 1]; /* each includes the next */
    size_t open_count;
};

/* Starts with PgBouncer's words. */
static void report_syntax(struct place place, const char *cause)
{
    report_error(place, "syntax error in configuration (%s:%zu), stopping loading: %s", place.file,
                 place.line, cause);
}

static void open_file(struct ini *ini, struct place place, const char *path)
{
    struct text_file *file = &ini->files[ini->open_count];
    const char *problem = text_file_read(file, path, place.diagnostics);
    if (problem == NULL) {
        ini->open_count++;
        ini->file_count++;
        ini->total_size += file->size;
    } else if (ini->open_count > 0) {
        report_error(place, "cannot include \"%s\": %s", path, problem);
    } else {
        report_error(place, "cannot read the file: %s", problem);
    }
}

/* Where a comment starts after a value, or NULL. */
static char *find_comment(char *value)
{
    for (char *c = value; *c != '\0'; c++) {
        if (starts_comment(*c) && (c == value || is_blank(c[-1])))
            return c;
    }
    return NULL;
}

static bool is_quoted(const char *value)
{
    return is_quote(*value) && strchr(value + 1, *value) == value + strlen(value) - 1;
}

static char *without_comment(char *value)
{
    char *comment = find_comment(value);
    if (comment != NULL)
        *comment = '\0';
    return trim(value);
}

static char *without_quotes(char *value)
{
    return is_quoted(value) ? take_quoted(&value) : value;
}

static void include(struct ini *ini, struct place place, char *path)
{
    if (ini->past_limit)
        return;
    if (ini->open_count < COUNT_OF(ini->files) && ini->file_count < MAX_FILES &&
        ini->total_size <= MAX_FILE_SIZE) {
        open_file(ini, place, without_quotes(path));
        return;
    }
    ini->past_limit = true;
    if (ini->open_count == COUNT_OF(ini->files))
        report_error(place, "includes are nested more than %d deep; does a file include itself?",
                     MAX_INCLUDE_DEPTH);
    else
        report_error(place, "includes are past the limit of %d files or %d MiB in all", MAX_FILES,
                     MAX_FILE_MIB);
}

static void read_header(struct ini *ini, struct place place, char *line)
{
    ini->in_section = true;
    char *end = strchr(line, ']');
    if (end == NULL || *without_comment(end + 1) != '\0') {
        report_syntax(place, "expected [section] alone on the line");
        ini->section = SECTION_UNKNOWN;
        return;
    }
    *end = '\0';
    ini->section = builder_section(ini->builder, place, trim(line + 1));
}

/* PgBouncer knows no quotes around a value and no comment after one. They are dropped where they cannot be
 * part of the value; a text keeps them, as it does there. */
static void read_setting(struct ini *ini, struct place place, const char *name, char *value)
{
    const struct key *key = key_find(&setting_keys, name);
    if (key == NULL || !value_is_string(key)) {
        value = without_comment(value);
        if (key == NULL || key->type != TYPE_LIST)
            value = without_quotes(value);
        else if (strchr(value, ';') != NULL && strpbrk(value, "'\"") == NULL)
            report_warning(place, "the ; is part of a name in %s; commas separate names", key->name);
    } else if (is_quoted(value)) {
        report_warning(place, "the quotes are part of the value of %s; remove them unless that is meant",
                       key->name);
    } else {
        const char *comment = find_comment(value);
        if (comment != NULL && !(key->type == TYPE_SQL && *comment == ';'))
            report_warning(place,
                           "the text from \"%c\" on is part of the value of %s; a comment needs its own line",
                           *comment, key->name);
    }
    builder_set(ini->builder, place, name, value);
}

static bool is_name_character(char c)
{
    return isalnum((unsigned char)c) || (unsigned char)c >= 0x80 || (c != '\0' && strchr("_.-*", c) != NULL);
}

/* Returns the name and moves past its `=`, or returns NULL. */
static const char *take_name(char **cursor)
{
    char *name = *cursor;
    char *end = name;
    if (is_quote(*name)) {
        name = take_quoted(&end);
    } else {
        while (is_name_character(*end))
            end++;
    }
    char *equals = skip_blanks(end);
    if (end == *cursor || *equals != '=')
        return NULL;
    *end = '\0';
    *cursor = equals + 1;
    return name;
}

static void read_assignment(struct ini *ini, struct place place, char *line)
{
    const char *name = take_name(&line);
    struct entry entry;
    if (name == NULL) {
        report_syntax(place,
                      "expected name = value; a name with blanks or punctuation goes in single quotes");
    } else if (!ini->in_section) {
        report_error(place, "\"%s\" comes before any section, such as [pgbouncer]", quotable(name));
    } else if (ini->section == SECTION_SETTINGS) {
        read_setting(ini, place, name, skip_blanks(line));
    } else if (entry_start(&entry, ini->builder, ini->section, place, name)) {
        entry_set_pairs(&entry, place, skip_blanks(line));
        entry_finish(&entry);
    }
}

static void read_line(struct ini *ini, struct place place, char *line)
{
    size_t length = strlen(INCLUDE);
    if (*line == '[')
        read_header(ini, place, line);
    else if (*line != '%')
        read_assignment(ini, place, line);
    else if (strncasecmp(line, INCLUDE, length) == 0 && is_blank(line[length]))
        include(ini, place, skip_blanks(line + length));
    else
        report_syntax(place, "expected " INCLUDE " and a path");
}

void read_ini(struct builder *builder)
{
    struct ini ini = {.builder = builder};
    open_file(&ini, builder->source, builder->source.file);
    while (ini.open_count > 0) {
        struct text_file *file = &ini.files[ini.open_count - 1];
        char *line = text_file_next_line(file);
        if (line != NULL) {
            read_line(&ini, file->place, line);
        } else {
            text_file_free(file);
            ini.open_count--;
        }
    }
}
