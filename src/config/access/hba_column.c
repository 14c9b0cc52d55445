#include "hba_column.h"

#include <stdlib.h>
#include <string.h>

#include "snapshot.h"
#include "text.h"

struct column_name {
    struct memberships memberships;
    UT_hash_handle hh;
    char text[];
};

struct column_file {
    char *path;
    uint32_t set;
    struct memberships memberships;
    UT_hash_handle hh;
};

static void join(struct memberships *memberships, uint32_t set)
{
    memberships->sets = array_grown(memberships->sets, memberships->count, sizeof set);
    memberships->sets[memberships->count++] = set;
}

/* A rule that guards the console under one of its names has to guard it under the other too. */
static const char *canonical(const struct column *column, const char *text)
{
    return column->of_databases && config_is_console(text) ? CONSOLE_NAME : text;
}

static struct column_name *find_name(const struct column *column, const char *text)
{
    struct column_name *name;
    HASH_FIND_STR(column->names, text, name);
    return name;
}

static struct memberships *memberships_of_name(struct column *column, const char *text)
{
    struct column_name *name = find_name(column, text);
    if (name == NULL) {
        size_t length = strlen(text);
        name = xcalloc(1, sizeof *name + length + 1);
        memcpy(name->text, text, length + 1);
        HASH_ADD_KEYPTR(hh, column->names, name->text, length, name);
    }
    return &name->memberships;
}

bool check_not_pattern(const struct token *token, struct place place)
{
    if (*token->text == '\'' && !token->quoted)
        report_warning(place, "the single quotes are part of the name; use double ones");
    if (*token->text != '/')
        return true;
    if (token->quoted)
        report_warning(place, "the name that starts with / is taken as it is, not as a regular expression");
    else
        report_error(place, "regular expressions are not supported; list the names");
    return token->quoted;
}

bool check_plain_name(const struct token *token, struct place place, const char *keywords)
{
    if (token->quoted || *token->text == '/' || *token->text == '\'')
        return check_not_pattern(token, place);
    if (*token->text == '+')
        report_error(place, "+group is not supported; list the group's members");
    else if (is_one_of(token->text, keywords))
        report_error(place, "write %s in lower case for the keyword, or in double quotes for a name",
                     token->text);
    else
        return true;
    return false;
}

static void read_item(struct column *column, const struct token *token, struct place place, uint32_t set,
                      int depth);

static struct column_file *read_file(struct column *column, const char *path, struct place place, int depth)
{
    if (depth > MAX_INCLUDE_DEPTH || HASH_COUNT(column->files) >= MAX_FILES ||
        column->bytes_read > MAX_FILE_SIZE) {
        report_error(place, "@files are past the limit of %d deep, %d files or %d MiB; does one name itself?",
                     MAX_INCLUDE_DEPTH, MAX_FILES, MAX_FILE_MIB);
        column->past_limit = true;
        return NULL;
    }
    struct text_file text;
    const char *problem = text_file_read(&text, path, place.diagnostics);
    if (problem != NULL) {
        report_error(place, "cannot read the list \"%s\": %s", path, problem);
        return NULL;
    }
    column->bytes_read += text.size;

    struct column_file *file = xcalloc(1, sizeof *file);
    file->path = xstrdup(path);
    file->set = column->set_count++;
    for (char *line; (line = text_file_next_line(&text)) != NULL;) {
        struct tokens tokens = {line, .has_comments = true};
        for (struct token token; tokens_next(&tokens, &token);)
            read_item(column, &token, text.place, file->set, depth);
        if (tokens.unclosed)
            report_error(text.place, UNCLOSED_QUOTE);
    }
    text_file_free(&text);
    HASH_ADD_STR(column->files, path, file);
    return file;
}

/* A relative name starts at the directory of the file that mentions it. */
static void include(struct column *column, const char *name, struct place place, uint32_t set, int depth)
{
    const char *slash = *name != '/' ? strrchr(place.file, '/') : NULL;
    char *path = xasprintf("%.*s%s", slash != NULL ? (int)(slash + 1 - place.file) : 0, place.file, name);
    struct column_file *file;
    HASH_FIND_STR(column->files, path, file);
    if (file == NULL && !column->past_limit)
        file = read_file(column, path, place, depth + 1);
    if (file != NULL)
        join(&file->memberships, set);
    free(path);
}

static void read_item(struct column *column, const struct token *token, struct place place, uint32_t set,
                      int depth)
{
    bool of_databases = column->of_databases;
    if (token_is(token, "all"))
        join(&column->all, set);
    else if (of_databases && token_is(token, "sameuser"))
        join(&column->sameuser, set);
    else if (of_databases && token_is(token, "replication"))
        join(&column->replication, set);
    else if (of_databases && !token->quoted && is_one_of(token->text, "samerole samegroup"))
        report_error(place, "%s is not supported; list the databases", token->text);
    else if (!token->quoted && *token->text == '@')
        include(column, token->text + 1, place, set, depth);
    else if (check_plain_name(token, place, of_databases ? "all sameuser replication" : "all"))
        join(memberships_of_name(column, canonical(column, token->text)), set);
}

bool column_read_field(struct column *column, struct tokens *tokens, struct place place, uint32_t *set)
{
    *set = column->set_count++;
    for (struct token token; tokens_next(tokens, &token);) {
        read_item(column, &token, place, *set, 0);
        if (!token.in_list)
            return true;
    }
    return false;
}

static void mark(bool *matches, const struct memberships *memberships)
{
    for (size_t i = 0; i < memberships->count; i++)
        matches[memberships->sets[i]] = true;
}

bool *column_match(const struct column *column, const char *name, bool same_as_user)
{
    bool *matches = xcalloc(column->set_count, sizeof *matches);
    mark(matches, name != NULL ? &column->all : &column->replication);
    const struct column_name *listed = name != NULL ? find_name(column, canonical(column, name)) : NULL;
    if (listed != NULL)
        mark(matches, &listed->memberships);
    if (same_as_user)
        mark(matches, &column->sameuser);
    for (const struct column_file *file = column->files; file != NULL; file = file->hh.next) {
        if (matches[file->set])
            mark(matches, &file->memberships);
    }
    return matches;
}

static void free_name(struct column_name *name)
{
    free(name->memberships.sets);
    free(name);
}

static void free_file(struct column_file *file)
{
    free(file->memberships.sets);
    free(file->path);
    free(file);
}

void column_free(struct column *column)
{
    HASH_FREE_ALL(column->names, free_name);
    HASH_FREE_ALL(column->files, free_file);
    free(column->all.sets);
    free(column->sameuser.sets);
    free(column->replication.sets);
}
