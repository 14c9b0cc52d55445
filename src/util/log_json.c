#include "log_json.h"

#include <jansson.h>

#include "util/utf8.h"

static const char escaped_by_json[] = "\1\2\3\4\5\6\7\10\11\12\13\14\15\16\17"
                                      "\20\21\22\23\24\25\26\27\30\31\32\33\34\35\36\37";

static void set_text(json_t *object, const char *key, const char *text, size_t longest)
{
    if (text == NULL)
        return;
    char printable[MAX_LOG_MESSAGE * UTF8_ESCAPE_SIZE + 1];
    const char *end = utf8_put_printable(printable, bytes_first(bytes_of(text), longest), escaped_by_json);
    json_object_set_new(object, key, json_stringn(printable, (size_t)(end - printable)));
}

static void set_number(json_t *object, const char *key, json_int_t number)
{
    if (number != 0)
        json_object_set_new(object, key, json_integer(number));
}

static void set_subject(json_t *object, const struct log_subject *subject)
{
    json_object_set_new(object, "connection", json_string(subject->is_server ? "server" : "client"));
    set_number(object, "id", (json_int_t)subject->id);
    set_text(object, "database", subject->database, MAX_JSON_NAME);
    set_text(object, "user", subject->user, MAX_JSON_NAME);
    set_text(object, "application_name", subject->application_name, MAX_JSON_NAME);
    set_text(object, "addr", subject->host, MAX_JSON_NAME);
    set_number(object, "port", subject->port);
    set_number(object, "client_pid", subject->client_pid);
    set_number(object, "backend_pid", subject->backend_pid);
}

char *put_json(char out[MAX_JSON_LINE], struct timespec now, int pid, const char *level,
               const struct log_subject *subject, const char *message)
{
    struct tm utc;
    char seconds[24];
    strftime(seconds, sizeof seconds, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &utc));
    json_t *object =
        json_pack("{s:o, s:s, s:i}", "time", json_sprintf("%s.%03dZ", seconds, (int)(now.tv_nsec / 1000000)),
                  "level", level, "pid", pid);
    if (subject != NULL)
        set_subject(object, subject);
    set_text(object, "message", message, MAX_LOG_MESSAGE);
    size_t size = json_dumpb(object, out, MAX_JSON_LINE, JSON_COMPACT);
    json_decref(object);
    return out + (size <= MAX_JSON_LINE ? size : 0);
}
