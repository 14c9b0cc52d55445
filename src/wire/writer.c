#include "wire/writer.h"

void put_value(struct buffer *out, struct bytes value)
{
    put_u32(out, value.data ? (uint32_t)value.size : UINT32_MAX);
    if (value.data != NULL)
        buffer_append_bytes(out, value);
}

size_t message_begin(struct buffer *out, char type)
{
    if (type != 0)
        put_byte(out, type);
    size_t mark = buffer_size(out);
    put_u32(out, 0);
    return mark;
}

void message_end(struct buffer *out, size_t mark)
{
    uint32_t length = htonl((uint32_t)(buffer_size(out) - mark));
    memcpy(out->data + out->start + mark, &length, sizeof length);
}

void put_message(struct buffer *out, char type, struct bytes body)
{
    size_t mark = message_begin(out, type);
    buffer_append_bytes(out, body);
    message_end(out, mark);
}

void put_empty_message(struct buffer *out, char type)
{
    message_end(out, message_begin(out, type));
}

void put_text_message(struct buffer *out, char type, const char *text)
{
    put_message(out, type, (struct bytes){text, strlen(text) + 1});
}

void put_parse(struct buffer *out, const char *name, struct bytes definition)
{
    size_t mark = message_begin(out, 'P');
    put_cstring(out, name);
    buffer_append_bytes(out, definition);
    message_end(out, mark);
}

void put_parse_text(struct buffer *out, const char *name, const char *sql)
{
    size_t mark = message_begin(out, 'P');
    put_cstring(out, name);
    put_cstring(out, sql);
    put_u16(out, 0);
    message_end(out, mark);
}

void put_bind(struct buffer *out, const char *portal, const char *statement)
{
    put_bind_with(out, portal, statement, NULL);
}

void put_bind_with(struct buffer *out, const char *portal, const char *statement, const char *parameter)
{
    size_t mark = message_begin(out, 'B');
    put_cstring(out, portal);
    put_cstring(out, statement);
    put_u16(out, 0); /* parameter formats */
    put_u16(out, parameter != NULL);
    if (parameter != NULL)
        put_value(out, bytes_of(parameter));
    put_u16(out, 0); /* result formats */
    message_end(out, mark);
}

void put_execute(struct buffer *out, const char *portal)
{
    size_t mark = message_begin(out, 'E');
    put_cstring(out, portal);
    put_u32(out, 0); /* all rows */
    message_end(out, mark);
}

void put_target_message(struct buffer *out, char type, char kind, const char *name)
{
    size_t mark = message_begin(out, type);
    put_byte(out, kind);
    put_cstring(out, name);
    message_end(out, mark);
}

void put_auth_request(struct buffer *out, enum auth_request request, struct bytes data)
{
    size_t mark = message_begin(out, 'R');
    put_u32(out, request);
    buffer_append_bytes(out, data);
    message_end(out, mark);
}

void put_parameter_status(struct buffer *out, const char *name, const char *value)
{
    size_t mark = message_begin(out, 'S');
    put_cstring(out, name);
    put_cstring(out, value);
    message_end(out, mark);
}

void put_ready(struct buffer *out, char status)
{
    put_message(out, 'Z', (struct bytes){&status, 1});
}
