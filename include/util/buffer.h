/* A growing byte queue: append at the back, consume from the front. All zeroes is an empty buffer, and
 * an emptied one gives its memory back, so idle connections own none. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

#include "util/alloc.h"
#include "util/bytes.h"

struct buffer {
    char *data;
    uint32_t start;
    uint32_t end;
    uint32_t capacity;
    bool has_secret; /* then the memory that it gives up is wiped; this lasts until it is emptied */
};

static inline size_t buffer_size(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

/* Valid until the buffer next changes. */
static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return (struct bytes){buffer->data ? buffer->data + buffer->start : "", buffer_size(buffer)};
}

void buffer_grow(struct buffer *buffer, size_t extra);

/* Makes room for `size` more bytes and returns where they go, without counting them yet. */
static inline char *buffer_reserve(struct buffer *buffer, size_t size)
{
    if (buffer->data == NULL || size > buffer->capacity - buffer->end)
        buffer_grow(buffer, size);
    return buffer->data + buffer->end;
}

/* Adds `size` bytes for the caller to fill. */
static inline char *buffer_extend(struct buffer *buffer, size_t size)
{
    char *space = buffer_reserve(buffer, size);
    buffer->end += (uint32_t)size;
    return space;
}

static inline void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size > 0)
        memcpy(buffer_extend(buffer, size), data, size);
}

static inline void buffer_append_bytes(struct buffer *buffer, struct bytes bytes)
{
    buffer_append(buffer, bytes.data, bytes.size);
}

/* Appends the text without a terminator. */
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
/* The contents as a C string, valid until the buffer next changes. */
const char *buffer_string(struct buffer *buffer);
void buffer_consume(struct buffer *buffer, size_t size);
/* Empties the buffer, which stays usable. */
void buffer_free(struct buffer *buffer);
/* Frees the blocks that the calling thread keeps for reuse. */
void buffer_release_spares(void);

/* A buffer serves as an array if it gets items of one type, and nothing is consumed. */
#define BUFFER_ITEMS(buffer, type) ((type *)(void *)(buffer)->data)
#define BUFFER_COUNT(buffer, type) (buffer_size(buffer) / sizeof(type))

static inline void buffer_sort(struct buffer *buffer, size_t item_size,
                               int (*compare)(const void *, const void *))
{
    if (buffer->data != NULL)
        qsort(buffer->data, buffer_size(buffer) / item_size, item_size, compare);
}
