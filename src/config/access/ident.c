/* The ident file: `MAP SYSTEM-NAME DB-USER` a line. */
#include <errno.h>
#include <stdlib.h>

#include "hba_rules.h"
#include "snapshot.h"
#include "text.h"
#include "util/buffer.h"

/* One to three words, each with its terminator: a map exists; in it, a system name may be any user; or that
 * name may be one user. */
struct ident_fact {
    UT_hash_handle hh;
    char words[];
};

enum fact_size {
    MAP_EXISTS = 1,
    ANY_USER,
    ONE_USER
};

static struct buffer key_of(const char *const *words, enum fact_size count)
{
    struct buffer key = {0};
    for (size_t i = 0; i < count; i++)
        buffer_append(&key, words[i], strlen(words[i]) + 1);
    return key;
}

static const struct ident_fact *find(const struct hba_rules *rules, const char *const *words,
                                     enum fact_size count)
{
    struct buffer key = key_of(words, count);
    struct ident_fact *fact;
    HASH_FIND(hh, rules->ident, buffer_bytes(&key).data, buffer_size(&key), fact);
    buffer_free(&key);
    return fact;
}

static void add(struct hba_rules *rules, const char *const *words, enum fact_size count)
{
    if (find(rules, words, count) != NULL)
        return;
    struct buffer key = key_of(words, count);
    struct ident_fact *fact = xcalloc(1, sizeof *fact + buffer_size(&key));
    memcpy(fact->words, buffer_bytes(&key).data, buffer_size(&key));
    HASH_ADD_KEYPTR(hh, rules->ident, fact->words, buffer_size(&key), fact);
    buffer_free(&key);
}

static void read_line(struct hba_rules *rules, struct place place, struct tokens *tokens)
{
    struct token map;
    struct token system_name;
    struct token user;
    struct token extra;
    bool has_three = tokens_next(tokens, &map) && tokens_next(tokens, &system_name) &&
                     tokens_next(tokens, &user) && !tokens_next(tokens, &extra);
    if (tokens->unclosed) {
        report_error(place, UNCLOSED_QUOTE);
    } else if (!has_three || map.in_list || system_name.in_list || user.in_list) {
        report_error(place,
                     "expected a map, a system name and a user; a name with blanks or commas goes in "
                     "double quotes, a comment after them starts with #, and includes are not supported");
    } else if (!user.quoted && *user.text == '@') {
        report_error(place, "@file is not supported here; write a line for each user");
    } else {
        const char *words[] = {map.text, system_name.text, user.text};
        bool is_all = token_is(&user, "all");
        add(rules, words, MAP_EXISTS);
        if (check_not_pattern(&system_name, place) && (is_all || check_plain_name(&user, place, "all")))
            add(rules, words, is_all ? ANY_USER : ONE_USER);
    }
}

void ident_read(struct hba_rules *rules, const struct builder *builder)
{
    const char *path = builder->config->settings.auth_ident_file;
    struct text_file file;
    const char *problem = text_file_read(&file, path, builder->source.diagnostics);
    if (problem != NULL) {
        /* A rule that needs one of its maps fails for itself. */
        enum log_level level = errno == ENOENT ? LEVEL_WARNING : LEVEL_ERROR;
        report(builder_place_of(builder, "auth_ident_file"), level, "cannot read auth_ident_file \"%s\": %s",
               path, problem);
        return;
    }
    for (char *line; (line = text_file_next_line(&file)) != NULL;)
        read_line(rules, file.place, &(struct tokens){line, .has_comments = true});
    text_file_free(&file);
}

const char *ident_map_name(const struct hba_rules *rules, const char *map)
{
    const struct ident_fact *fact = find(rules, &map, MAP_EXISTS);
    return fact != NULL ? fact->words : NULL;
}

bool ident_allows(const struct config *config, const char *map, const char *system_name, const char *user)
{
    if (map == NULL)
        return strcmp(system_name, user) == 0;
    const char *words[] = {map, system_name, user};
    return config->hba != NULL &&
           (find(config->hba, words, ANY_USER) != NULL || find(config->hba, words, ONE_USER) != NULL);
}

void ident_free(struct hba_rules *rules)
{
    HASH_FREE_ALL(rules->ident, free);
}
