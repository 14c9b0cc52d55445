/* Appends protocol messages to a buffer. */
#pragma once

#include "util/buffer.h"
#include "wire/reader.h"

static inline void put_byte(struct buffer *out, char byte)
{
    *buffer_extend(out, 1) = byte;
}

static inline void put_u16(struct buffer *out, uint16_t value)
{
    value = htons(value);
    buffer_append(out, &value, sizeof value);
}

static inline void put_u32(struct buffer *out, uint32_t value)
{
    value = htonl(value);
    buffer_append(out, &value, sizeof value);
}

static inline void put_u64(struct buffer *out, uint64_t value)
{
    put_u32(out, (uint32_t)(value >> 32));
    put_u32(out, (uint32_t)value);
}

static inline void put_cstring(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text) + 1);
}

/* A column or parameter; NULL data is SQL's NULL. */
void put_value(struct buffer *out, struct bytes value);

/* Returns a mark for message_end. Type 0 starts a startup packet, which has no type byte. Nothing may be
 * consumed from the buffer in between. */
size_t message_begin(struct buffer *out, char type);
void message_end(struct buffer *out, size_t mark);

void put_message(struct buffer *out, char type, struct bytes body);
void put_empty_message(struct buffer *out, char type);
/* Query, CommandComplete and others that hold one string. */
void put_text_message(struct buffer *out, char type, const char *text);

/* `definition` is what follows the name in a Parse: the text and the parameter types. */
void put_parse(struct buffer *out, const char *name, struct bytes definition);
void put_parse_text(struct buffer *out, const char *name, const char *sql);
/* With no parameters, and results in text. */
void put_bind(struct buffer *out, const char *portal, const char *statement);
/* With one in text, unless that is NULL. */
void put_bind_with(struct buffer *out, const char *portal, const char *statement, const char *parameter);
void put_execute(struct buffer *out, const char *portal);
/* Describe or Close, of a statement ('S') or a portal ('P'). */
void put_target_message(struct buffer *out, char type, char kind, const char *name);

void put_auth_request(struct buffer *out, enum auth_request request, struct bytes data);
void put_parameter_status(struct buffer *out, const char *name, const char *value);
void put_ready(struct buffer *out, char status);
