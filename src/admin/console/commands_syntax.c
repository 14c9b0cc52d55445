/* WORD [WORD] [;] for most commands, and SET WORD {=|TO} {WORD|'string'} [;]. */
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "console.h"
#include "show/show.h"
#include "wire/writer.h"

#define INVALID_COMMAND "invalid command '%.900s', use SHOW HELP;"

enum {
    MAX_VALUE_SIZE = 256,
    MAX_NAME_SIZE = 512,
};

struct scanner {
    const char *at;
    struct buffer word; /* the last one read */
    bool invalid;
    bool too_long;
};

static bool accept_character(struct scanner *scanner, char wanted)
{
    while (isspace((unsigned char)*scanner->at))
        scanner->at++;
    bool found = *scanner->at == wanted;
    scanner->at += found && wanted != '\0';
    return found;
}

/* From behind the opening quote. */
static void read_quoted(struct scanner *scanner, char quote)
{
    const char *c = scanner->at;
    for (; *c != quote || *++c == quote; c++) {
        if (*c == '\0') {
            scanner->invalid = true;
            break;
        }
        put_byte(&scanner->word, *c);
    }
    scanner->at = c;
}

/* Letters, digits and _, or anything in double quotes. Returns whether there was one. */
static bool read_word(struct scanner *scanner)
{
    buffer_free(&scanner->word);
    if (accept_character(scanner, '"')) {
        read_quoted(scanner, '"');
        return true;
    }
    for (; isalnum((unsigned char)*scanner->at) || *scanner->at == '_'; scanner->at++)
        put_byte(&scanner->word, *scanner->at);
    return buffer_size(&scanner->word) > 0;
}

static bool read_argument(struct scanner *scanner, struct request *request)
{
    bool found = read_word(scanner);
    size_t size = buffer_size(&scanner->word);
    if (size < sizeof request->argument)
        memcpy(request->argument, buffer_string(&scanner->word), size + 1);
    else
        scanner->too_long = true;
    return found;
}

static void read_setting(struct scanner *scanner, struct request *request)
{
    scanner->invalid |= !read_argument(scanner, request);
    if (!accept_character(scanner, '='))
        scanner->invalid |= !read_word(scanner) || strcasecmp(buffer_string(&scanner->word), "TO") != 0;
    buffer_free(&scanner->word);
    if (accept_character(scanner, '\''))
        read_quoted(scanner, '\'');
    else
        scanner->invalid |= !read_word(scanner);
    scanner->too_long |= buffer_size(&scanner->word) >= MAX_VALUE_SIZE;
    request->value = xstrdup(buffer_string(&scanner->word));
}

/* Of a host, a tag or a database: up to a space or a semicolon, or in quotes of either kind. */
static void read_name(struct scanner *scanner, struct request *request)
{
    buffer_free(&scanner->word);
    if (accept_character(scanner, '\'') || accept_character(scanner, '"')) {
        read_quoted(scanner, scanner->at[-1]);
    } else {
        size_t length = strcspn(scanner->at, "; \t\r\n");
        buffer_append(&scanner->word, scanner->at, length);
        scanner->at += length;
    }
    scanner->too_long |= buffer_size(&scanner->word) >= MAX_NAME_SIZE;
    request->value = xstrdup(buffer_string(&scanner->word));
}

static void read_operands(struct scanner *scanner, struct request *request)
{
    switch (request->command->syntax) {
    case TAKES_NOTHING:
        break;
    case TAKES_WORD:
        read_argument(scanner, request);
        break;
    case TAKES_TOPIC:
        read_argument(scanner, request);
        request->topic = topic_named(request->argument);
        scanner->invalid |= request->topic == NULL && !scanner->too_long;
        break;
    case TAKES_SETTING:
        read_setting(scanner, request);
        break;
    case TAKES_KIND_AND_NAME:
        read_argument(scanner, request);
        read_name(scanner, request);
        break;
    case TAKES_HOST:
        read_name(scanner, request);
        break;
    case TAKES_STATEMENT:
        read_argument(scanner, request);
        request->value = xstrdup(accept_character(scanner, '\0') ? "" : scanner->at);
        return;
    }
    accept_character(scanner, ';');
    scanner->invalid |= !accept_character(scanner, '\0');
}

char *request_parse(struct request *request, const char *text)
{
    struct scanner scanner = {.at = text};
    read_word(&scanner);
    *request =
        (struct request){.command = command_named(buffer_string(&scanner.word)), .text = xstrdup(text)};
    if (request->command != NULL)
        read_operands(&scanner, request);
    buffer_free(&scanner.word);
    if (request->command == NULL || scanner.invalid)
        return xasprintf(INVALID_COMMAND, text);
    return scanner.too_long ? xstrdup("bad arguments") : NULL;
}

enum outcome session_refuse_syntax(struct session *session)
{
    return session_error(session, INVALID_COMMAND, session->request.text);
}

void request_free(struct request *request)
{
    free_secret(request->value);
    free_secret(request->text);
    *request = (struct request){0};
}

const char *request_columns(const struct request *request)
{
    return request->topic ? request->topic->columns : request->command->columns;
}
