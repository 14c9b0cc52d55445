/* The user list: one `"name" "secret"` a line. No message quotes a line, as any part may be a password. */
#include <errno.h>
#include <string.h>

#include "builder.h"
#include "snapshot.h"
#include "text.h"

static const char *take_field(char **cursor)
{
    *cursor = skip_blanks(*cursor);
    return **cursor == '"' ? take_quoted(cursor) : NULL;
}

static void read_user(struct config *config, struct place place, char *line)
{
    const char *name = take_field(&line);
    const char *secret = name != NULL ? take_field(&line) : NULL;
    if (secret == NULL) {
        report_error(place, "expected \"name\" \"password\", each in straight double quotes");
    } else if (*name == '\0' || strlen(name) > CONFIG_MAX_USER_NAME) {
        report_error(place, "a user name must have 1 to %d bytes", CONFIG_MAX_USER_NAME);
    } else if (strlen(secret) > CONFIG_MAX_SECRET) {
        report_error(place, "the password is longer than %d bytes", CONFIG_MAX_SECRET);
    } else {
        /* Further fields are legal: old lists carry the password's expiry there. */
        if (*line != '\0' && !is_blank(*line) && !starts_comment(*line))
            report_warning(place,
                           "the text right after the password is ignored; inside it, write a quote as \"\"");
        snapshot_add_secret(config, name, secret);
    }
}

void read_auth_file(struct builder *builder, enum config_auth_file need)
{
    const char *path = builder->config->settings.auth_file;
    struct text_file file;
    const char *problem = text_file_read(&file, path, builder->source.diagnostics);
    if (problem != NULL) {
        bool excused = errno == ENOENT && need == AUTH_FILE_MAY_BE_MISSING;
        report(builder_place_of(builder, "auth_file"), excused ? LEVEL_WARNING : LEVEL_ERROR,
               "cannot read auth_file \"%s\": %s", path, problem);
        return;
    }
    for (char *line; (line = text_file_next_line(&file)) != NULL;)
        read_user(builder->config, file.place, line);
    text_file_free(&file);
}
