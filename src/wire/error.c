#include "wire/error.h"

#include "wire/writer.h"

const struct error canceled_by_user = {
    .code = SQLSTATE_QUERY_CANCELED,
    .message = "canceling statement due to user request",
};

static void put_field(struct buffer *out, char field, const char *value)
{
    if (value != NULL) {
        put_byte(out, field);
        put_cstring(out, value);
    }
}

/* Copies the fields of `body`, giving `value` to those named in `replaced`. */
static void put_fields_with(struct buffer *out, struct bytes body, const char *replaced, const char *value)
{
    struct reader reader = reader_over(body);
    for (char field = reader_byte(&reader); field != '\0'; field = reader_byte(&reader)) {
        const char *original = reader_cstring(&reader);
        put_field(out, field, strchr(replaced, field) ? value : original);
    }
    put_byte(out, '\0');
}

static void put_fields(struct buffer *out, const char *severity, const struct error *error)
{
    if (error->body.data != NULL) {
        put_fields_with(out, error->body, "SV", severity);
        return;
    }
    put_field(out, 'S', severity);
    put_field(out, 'V', severity);
    put_field(out, 'C', error->code);
    put_field(out, 'M', error->message);
    put_field(out, 'D', error->detail);
    put_field(out, 'H', error->hint);
    put_field(out, 'R', error->routine);
    put_byte(out, '\0');
}

void put_error(struct buffer *out, const char *severity, const struct error *error)
{
    size_t mark = message_begin(out, strcmp(severity, "NOTICE") == 0 ? 'N' : 'E');
    put_fields(out, severity, error);
    message_end(out, mark);
}

void put_error_with_field(struct buffer *out, struct bytes body, char field, const char *value)
{
    size_t mark = message_begin(out, 'E');
    put_fields_with(out, body, (char[]){field, '\0'}, value);
    message_end(out, mark);
}

const char *error_field(struct bytes body, char wanted)
{
    struct reader reader = reader_over(body);
    for (char field = reader_byte(&reader); field != '\0'; field = reader_byte(&reader)) {
        const char *value = reader_cstring(&reader);
        if (field == wanted && !reader.failed)
            return value;
    }
    return NULL;
}

struct error error_parse(struct bytes body)
{
    const char *code = error_field(body, 'C');
    const char *message = error_field(body, 'M');
    return (struct error){
        .code = code ? code : SQLSTATE_PROTOCOL_VIOLATION,
        .message = message ? message : "malformed error from server",
        .routine = error_field(body, 'R'),
        .body = code && message ? body : (struct bytes){0},
    };
}

bool error_is(const struct error *error, const char *code)
{
    return strcmp(error->code, code) == 0;
}

bool error_ends_session(const struct error *error)
{
    /* 'S' is translated; 'V' is not. */
    const char *severity = error->body.data ? error_field(error->body, 'V') : NULL;
    return severity != NULL && (strcmp(severity, "FATAL") == 0 || strcmp(severity, "PANIC") == 0);
}

struct error *error_copy(const struct error *error)
{
    struct buffer fields = {0};
    put_fields(&fields, "ERROR", error);
    size_t size = buffer_size(&fields);
    struct error *copy = xmalloc(sizeof *copy + size);
    memcpy(copy + 1, buffer_bytes(&fields).data, size);
    *copy = error_parse((struct bytes){(const char *)(copy + 1), size});
    buffer_free(&fields);
    return copy;
}
