#include "session/startup.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "wire/writer.h"

struct parser {
    struct startup *startup;
    struct settings_builder settings;
    startup_filter *ignored;
    bool in_options;
    struct error *error;
};

static const char unsupported_option[] =
    "unsupported options startup parameter: only '-c config=val' and '--config=val' are allowed";

static bool refuse(struct parser *parser, const char *code, const char *format, const char *subject)
{
    snprintf(parser->startup->message, sizeof parser->startup->message, format, subject);
    *parser->error = (struct error){.code = code, .message = parser->startup->message};
    return false;
}

/* PostgreSQL takes any bytes for this name at login, but SET takes only valid text, which a lone non-ASCII
 * byte, such as a Latin-1 letter, mostly is not. */
static void add_application_name(struct parser *parser, const char *value)
{
    char *name = xstrdup(value);
    for (size_t i = 0; name[i] != '\0'; i++) {
        if (!isascii(value[i]) && isascii(value[i + 1]) && (i == 0 || isascii(value[i - 1])))
            name[i] = '?';
    }
    settings_add(&parser->settings, APPLICATION_NAME, name);
    free(name);
}

static void add_setting(struct parser *parser, const char *name, const char *value)
{
    if (parser->ignored(name, parser->in_options))
        return;
    if (strcasecmp(name, APPLICATION_NAME) == 0)
        add_application_name(parser, value);
    else
        settings_add_lower_case(&parser->settings, name, value);
}

/* Words are separated by white space, and a backslash takes the next character as it is. */
static bool next_word(const char **options, struct buffer *word)
{
    const char *c = *options;
    buffer_free(word);
    while (isspace((unsigned char)*c))
        c++;
    if (*c == '\0')
        return false;
    for (; *c != '\0' && !isspace((unsigned char)*c); c++) {
        if (*c == '\\' && *++c == '\0')
            break;
        put_byte(word, *c);
    }
    *options = c;
    return true;
}

static bool add_assignment(struct parser *parser, char *assignment, const char *missing_value)
{
    char *value = strchr(assignment, '=');
    if (value == NULL) {
        refuse(parser, SQLSTATE_SYNTAX_ERROR, missing_value, assignment);
        parser->error->detail = unsupported_option;
        return false;
    }
    *value++ = '\0';
    for (char *dash = strchr(assignment, '-'); dash != NULL; dash = strchr(dash, '-'))
        *dash = '_';
    add_setting(parser, assignment, value);
    return true;
}

static bool parse_options(struct parser *parser, const char *options)
{
    struct buffer word = {0};
    bool valid = true;
    while (valid && next_word(&options, &word)) {
        bool separate = strcmp(buffer_string(&word), "-c") == 0 && next_word(&options, &word);
        char *text = (char *)buffer_string(&word);
        if (separate || strncmp(text, "-c", 2) == 0)
            valid = add_assignment(parser, separate ? text : text + 2, "-c %s requires a value");
        else if (strncmp(text, "--", 2) == 0)
            valid = add_assignment(parser, text + 2, "--%s requires a value");
        else
            valid = refuse(parser, SQLSTATE_SYNTAX_ERROR, "%s", unsupported_option);
    }
    buffer_free(&word);
    return valid;
}

static bool parse_replication(struct parser *parser, const char *value)
{
    static const char *const booleans[][2] = {{"false", "true"}, {"f", "t"}, {"off", "on"},
                                              {"no", "yes"},     {"n", "y"}, {"0", "1"}};
    if (strcmp(value, "database") == 0) {
        parser->startup->replication = REPLICATION_LOGICAL;
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(booleans); i++) {
        bool is_on = strcasecmp(value, booleans[i][true]) == 0;
        if (is_on || strcasecmp(value, booleans[i][false]) == 0) {
            parser->startup->replication = is_on ? REPLICATION_PHYSICAL : REPLICATION_NONE;
            return true;
        }
    }
    return refuse(parser, SQLSTATE_INVALID_PARAMETER_VALUE,
                  "invalid value for parameter \"replication\": \"%s\"", value);
}

static bool parse_parameter(struct parser *parser, const char *name, const char *value)
{
    struct startup *startup = parser->startup;
    if (strcmp(name, "user") == 0) {
        startup->user = value[0] ? value : NULL;
    } else if (strcmp(name, "database") == 0) {
        startup->database = value[0] ? value : NULL;
    } else if (strcmp(name, "replication") == 0) {
        return parse_replication(parser, value);
    } else if (strncmp(name, "_pq_.", strlen("_pq_.")) == 0) {
        put_cstring(&startup->extensions, name);
        startup->extension_count++;
    } else if (strcmp(name, "options") != 0) {
        add_setting(parser, name, value);
    }
    return true;
}

static bool parse_packet(struct parser *parser, struct bytes body)
{
    /* PostgreSQL applies `options` first, wherever it stands, so a parameter of its own wins. */
    const char *options = "";
    struct reader reader = reader_over(body);
    for (const char *name = reader_cstring(&reader); name[0] != '\0'; name = reader_cstring(&reader)) {
        const char *value = reader_cstring(&reader);
        if (strcmp(name, "options") == 0)
            options = value;
    }
    if (!reader_finished(&reader))
        return refuse(parser, SQLSTATE_PROTOCOL_VIOLATION, "%s",
                      "invalid startup packet layout: expected terminator as last byte");
    parser->in_options = true;
    if (!parse_options(parser, options) && !parser->ignored("options", false))
        return false;
    parser->in_options = false;

    reader = reader_over(body);
    for (const char *name = reader_cstring(&reader); name[0] != '\0'; name = reader_cstring(&reader)) {
        if (!parse_parameter(parser, name, reader_cstring(&reader)))
            return false;
    }
    return parser->startup->user != NULL ||
           refuse(parser, SQLSTATE_INVALID_AUTHORIZATION, "%s", "no username supplied");
}

bool startup_parse(struct startup *startup, struct bytes body, startup_filter *ignored, struct error *error)
{
    *startup = (struct startup){0};
    struct parser parser = {.startup = startup, .ignored = ignored, .error = error};
    bool valid = parse_packet(&parser, body);
    startup->settings = settings_build(&parser.settings);
    if (startup->database == NULL)
        startup->database = startup->user;
    return valid;
}

void startup_free(struct startup *startup)
{
    settings_unref(startup->settings);
    buffer_free(&startup->extensions);
}
