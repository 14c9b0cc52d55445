/* auth_file has one `"name" "secret"` a line. No message quotes a line, as any part may be a password. */
#include "user_list.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "snapshot.h"
#include "text.h"

#define SCRAM_PREFIX "SCRAM-SHA-256$"
#define MD5_PREFIX "md5"
#define MD5_DIGITS 32

struct listed_user {
    const char *name;
    const char *secret;
    UT_hash_handle hh;
};

struct user_list {
    atomic_uint references;
    struct text_file file; /* holds the names and secrets */
    struct listed_user *lines;
    size_t line_count;
    struct listed_user *index;
};

static void add_line(struct user_list *list, const char *name, const char *secret)
{
    list->lines = array_grown(list->lines, list->line_count, sizeof *list->lines);
    list->lines[list->line_count++] = (struct listed_user){name, secret};
}

static const char *take_field(char **cursor)
{
    *cursor = skip_blanks(*cursor);
    return **cursor == '"' ? take_quoted(cursor) : NULL;
}

static bool is_md5(const char *secret)
{
    if (strncmp(secret, MD5_PREFIX, strlen(MD5_PREFIX)) != 0)
        return false;
    const char *digits = secret + strlen(MD5_PREFIX);
    return strspn(digits, "0123456789abcdef") == MD5_DIGITS && digits[MD5_DIGITS] == '\0';
}

static bool is_scram(const char *secret)
{
    return strncmp(secret, SCRAM_PREFIX, strlen(SCRAM_PREFIX)) == 0;
}

/* A shell takes each $ for a variable, and a copy may gain a blank or another letter case. */
static bool is_damaged_hash(const char *secret)
{
    const char *start = secret + strspn(secret, BLANKS);
    if (strncasecmp(start, SCRAM_PREFIX, strlen(SCRAM_PREFIX) - 1) == 0)
        return !is_scram(secret) || strchr(secret + strlen(SCRAM_PREFIX), '$') == NULL ||
               secret[strlen(secret) - 1] != '=';
    return strncasecmp(start, MD5_PREFIX, strlen(MD5_PREFIX)) == 0 && !is_md5(secret) &&
           strspn(start + strlen(MD5_PREFIX), "0123456789abcdefABCDEF") >= MD5_DIGITS;
}

/* Further fields are legal: old lists carry the password's expiry there, and then the user's roles. But
 * adding to a file that lacks its last newline makes some too. */
static void check_rest(struct place place, const char *secret, char *rest)
{
    if (*rest != '\0' && !is_blank(*rest) && !starts_comment(*rest)) {
        report_warning(place,
                       "the text right after the password is ignored; inside it, write a quote as \"\"");
        return;
    }
    const char *third = take_field(&rest);
    if (third != NULL && *third != '\0' && !isdigit((unsigned char)*third) && !is_one_of(third, "infinity") &&
        (strchr(secret, '"') != NULL || take_field(&rest) != NULL))
        report_warning(place,
                       "the line seems to hold two users, and counts as one; give each a line of its own");
}

static void read_user(struct user_list *list, struct place place, char *line)
{
    const char *name = take_field(&line);
    const char *secret = name != NULL ? take_field(&line) : NULL;
    if (secret == NULL) {
        report_error(place, "expected \"name\" \"password\", each in straight double quotes");
    } else if (*name == '\0') {
        report_warning(place, "the line has no effect, as its user name is empty");
    } else if (strlen(name) > CONFIG_MAX_USER_NAME) {
        report_error(place, "the user name is longer than %d bytes", CONFIG_MAX_USER_NAME);
    } else if (strlen(secret) > CONFIG_MAX_SECRET) {
        report_error(place, "the password is longer than %d bytes", CONFIG_MAX_SECRET);
    } else {
        check_rest(place, secret, line);
        if (is_damaged_hash(secret))
            report_warning(
                place, "the secret looks like a damaged MD5 or SCRAM one, and counts as a plain password; "
                       "copy it afresh, and not through a shell's double quotes");
        add_line(list, name, secret);
    }
}

static void read_file(struct user_list *list, const struct builder *builder, const char *path,
                      enum config_auth_file need)
{
    const char *problem = text_file_read(&list->file, path, builder->source.diagnostics);
    if (problem != NULL) {
        bool excused = errno == ENOENT && need == AUTH_FILE_MAY_BE_MISSING;
        report(builder_place_of(builder, "auth_file"), excused ? LEVEL_WARNING : LEVEL_ERROR,
               "cannot read auth_file \"%s\": %s", path, problem);
        return;
    }
    for (char *line; (line = text_file_next_line(&list->file)) != NULL;)
        read_user(list, list->file.place, line);
}

static struct listed_user *find(const struct user_list *list, const char *name)
{
    struct listed_user *user;
    HASH_FIND_STR(list->index, name, user);
    return user;
}

/* The lines must have stopped moving. */
static void build_index(struct user_list *list)
{
    for (size_t i = 0; i < list->line_count; i++) {
        struct listed_user *line = &list->lines[i];
        struct listed_user *earlier = find(list, line->name);
        if (earlier != NULL)
            earlier->secret = line->secret;
        else
            HASH_ADD_KEYPTR(hh, list->index, line->name, strlen(line->name), line);
    }
}

bool is_plain_secret(const char *secret)
{
    return *secret != '\0' && !is_scram(secret) && !is_md5(secret);
}

static void survey_secrets(struct config *config, const struct user_list *list)
{
    size_t scram = 0;
    config->has_plain_secrets = false;
    for (const struct listed_user *user = list->index; user != NULL; user = user->hh.next) {
        scram += is_scram(user->secret);
        config->has_plain_secrets |= is_plain_secret(user->secret);
    }
    config->mostly_scram_secrets = 2 * scram > HASH_COUNT(list->index);
}

const char *user_list_path(const struct config_settings *settings)
{
    /* The web page asks for a password even where the console does not. */
    bool is_unused =
        settings->auth_type == AUTH_PAM || (settings->auth_type == AUTH_ANY && settings->http_listen == NULL);
    return is_unused ? NULL : settings->auth_file;
}

void user_list_read(const struct builder *builder, enum config_auth_file need)
{
    struct config *config = builder->config;
    struct user_list *list = config->user_list = xcalloc(1, sizeof *list);
    atomic_init(&list->references, 1);
    const struct config_database *url = config->url_login;
    if (url != NULL)
        add_line(list, url->user, url->password != NULL ? url->password : "");
    if (user_list_path(&config->settings) != NULL)
        read_file(list, builder, config->settings.auth_file, need);
    build_index(list);
    survey_secrets(config, list);
}

void user_list_share(struct config *config, const struct config *other)
{
    add_reference(&other->user_list->references);
    config->user_list = other->user_list;
    config->mostly_scram_secrets = other->mostly_scram_secrets;
    config->has_plain_secrets = other->has_plain_secrets;
}

void user_list_release(struct user_list *list)
{
    if (list == NULL || !drop_reference(&list->references))
        return;
    HASH_CLEAR(hh, list->index);
    free(list->lines);
    text_file_free(&list->file);
    free(list);
}

bool user_list_is_empty(const struct user_list *list)
{
    return list->index == NULL;
}

const char *config_secret(const struct config *config, const char *name)
{
    const struct listed_user *user = config->user_list != NULL ? find(config->user_list, name) : NULL;
    return user != NULL ? user->secret : NULL;
}

void config_each_user_name(const struct config *config, void (*visit)(void *context, const char *name),
                           void *context)
{
    for (const struct config_user *user = config->users; user != NULL; user = user->hh.next)
        visit(context, user->name);
    for (const struct listed_user *user = config->user_list->index; user != NULL; user = user->hh.next)
        visit(context, user->name);
}
