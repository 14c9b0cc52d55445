/* Framing, and the one bounds-checked reader. A failed read sticks and yields 0 or "": check once, before
 * using any value. */
#pragma once

#include <arpa/inet.h>
#include <stdint.h>

#include "util/bytes.h"

enum {
    HEADER_SIZE = 5,
    PROTOCOL_3_0 = 3 << 16,
    PROTOCOL_3_2 = PROTOCOL_3_0 | 2,
    CANCEL_REQUEST_CODE = 1234 << 16 | 5678,
    SSL_REQUEST_CODE = 1234 << 16 | 5679,
    GSS_REQUEST_CODE = 1234 << 16 | 5680,
};

enum auth_request {
    AUTH_REQUEST_OK = 0,
    AUTH_REQUEST_PASSWORD = 3,
    AUTH_REQUEST_MD5 = 5,
    AUTH_REQUEST_SASL = 10,
    AUTH_REQUEST_SASL_CONTINUE = 11,
    AUTH_REQUEST_SASL_FINAL = 12,
};

static inline uint32_t load_u32(const char *data)
{
    uint32_t value;
    memcpy(&value, data, sizeof value);
    return ntohl(value);
}

/* A message at the front of some input, of which perhaps only a part has arrived. */
struct message {
    char type;
    size_t size;        /* header included */
    struct bytes bytes; /* as much as there is, header included */
};

/* False if not even the header is there. Check message_valid before anything else. */
static inline bool message_peek(struct bytes input, struct message *message)
{
    if (input.size < HEADER_SIZE)
        return false;
    message->type = input.data[0];
    message->size = (size_t)load_u32(input.data + 1) + 1;
    message->bytes = bytes_first(input, message->size);
    return true;
}

static inline bool message_valid(const struct message *message, size_t max_size)
{
    return message->size >= HEADER_SIZE && message->size <= max_size;
}

static inline bool message_complete(const struct message *message)
{
    return message->bytes.size == message->size;
}

static inline struct bytes message_body(const struct message *message)
{
    return bytes_after(message->bytes, HEADER_SIZE);
}

struct reader {
    struct bytes left;
    bool failed;
};

static inline struct reader reader_over(struct bytes bytes)
{
    return (struct reader){.left = bytes};
}

static inline struct bytes reader_bytes(struct reader *reader, size_t count)
{
    if (reader->failed || count > reader->left.size) {
        reader->failed = true;
        return (struct bytes){"", 0};
    }
    struct bytes taken = {reader->left.data, count};
    reader->left = bytes_after(reader->left, count);
    return taken;
}

static inline char reader_byte(struct reader *reader)
{
    return reader_bytes(reader, 1).data[0];
}

static inline uint16_t reader_u16(struct reader *reader)
{
    struct bytes bytes = reader_bytes(reader, 2);
    return bytes.size == 2 ? (uint16_t)((uint8_t)bytes.data[0] << 8 | (uint8_t)bytes.data[1]) : 0;
}

static inline uint32_t reader_u32(struct reader *reader)
{
    struct bytes bytes = reader_bytes(reader, 4);
    return bytes.size == 4 ? load_u32(bytes.data) : 0;
}

static inline uint64_t reader_u64(struct reader *reader)
{
    uint64_t high = reader_u32(reader);
    return high << 32 | reader_u32(reader);
}

/* A terminated string. The terminator follows the result but is not part of it. */
static inline struct bytes reader_text(struct reader *reader)
{
    const char *end = memchr(reader->left.data, '\0', reader->left.size);
    struct bytes text = reader_bytes(reader, end ? (size_t)(end - reader->left.data) + 1 : SIZE_MAX);
    return (struct bytes){text.data, reader->failed ? 0 : text.size - 1};
}

static inline const char *reader_cstring(struct reader *reader)
{
    return reader_text(reader).data;
}

/* A column or parameter: a length and that many bytes. SQL's NULL has NULL data. */
static inline struct bytes reader_value(struct reader *reader)
{
    uint32_t size = reader_u32(reader);
    return size == UINT32_MAX ? (struct bytes){NULL, 0} : reader_bytes(reader, size);
}

static inline bool reader_finished(const struct reader *reader)
{
    return !reader->failed && reader->left.size == 0;
}

/* Splits the body of a DataRow. Returns the number of columns, or 0 if it is malformed or has too many. */
static inline size_t read_row(struct bytes body, struct bytes *columns, size_t capacity)
{
    struct reader reader = reader_over(body);
    size_t count = reader_u16(&reader);
    for (size_t i = 0; i < count && i < capacity; i++)
        columns[i] = reader_value(&reader);
    return reader_finished(&reader) && count <= capacity ? count : 0;
}
