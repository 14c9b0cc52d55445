#include "util/buffer.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Most buffers live for one turn of a loop and hold one small message, so each thread reuses blocks of
 * the smallest size instead of calling malloc per message. */
enum {
    BLOCK_SIZE = 2048,
    MAX_SPARE_BLOCKS = 512,
};

/* AddressSanitizer could not tell that a spare block has been freed. */
#if defined(__SANITIZE_ADDRESS__) || defined(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
#define REUSES_BLOCKS false
#else
#define REUSES_BLOCKS true
#endif

static _Thread_local char *spare_blocks[MAX_SPARE_BLOCKS];
static _Thread_local unsigned spare_count;

void buffer_grow(struct buffer *buffer, size_t extra)
{
    size_t used = buffer_size(buffer);
    size_t needed = used + extra;
    assert(needed <= INT32_MAX);

    if (buffer->data == NULL && needed <= BLOCK_SIZE) {
        buffer->data = spare_count > 0 ? spare_blocks[--spare_count] : xmalloc(BLOCK_SIZE);
        buffer->capacity = BLOCK_SIZE;
        return;
    }
    /* Sliding only when it frees as much as it moves keeps appends linear. */
    if (buffer->data != NULL && needed <= buffer->capacity && buffer->start >= used) {
        memmove(buffer->data, buffer->data + buffer->start, used);
        buffer->start = 0;
        buffer->end = (uint32_t)used;
        return;
    }
    size_t capacity = needed > 2 * used ? needed : 2 * used;
    capacity = (capacity + BLOCK_SIZE - 1) / BLOCK_SIZE * BLOCK_SIZE;
    char *data = xmalloc(capacity);
    memcpy(data, buffer_bytes(buffer).data, used);
    struct buffer grown = {data, .end = (uint32_t)used, (uint32_t)capacity, buffer->has_secret};
    buffer_free(buffer);
    *buffer = grown;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (length <= 0)
        return;

    va_start(args, format);
    vsnprintf(buffer_reserve(buffer, (size_t)length + 1), (size_t)length + 1, format, args);
    va_end(args);
    buffer->end += (uint32_t)length;
}

const char *buffer_string(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    return buffer->data + buffer->start;
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    assert(size <= buffer_size(buffer));
    buffer->start += (uint32_t)size;
    if (buffer->start == buffer->end)
        buffer_free(buffer);
}

void buffer_free(struct buffer *buffer)
{
    if (buffer->has_secret && buffer->data != NULL)
        explicit_bzero(buffer->data, buffer->capacity);
    if (buffer->capacity == BLOCK_SIZE && spare_count < MAX_SPARE_BLOCKS && REUSES_BLOCKS)
        spare_blocks[spare_count++] = buffer->data;
    else
        free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_release_spares(void)
{
    while (spare_count > 0)
        free(spare_blocks[--spare_count]);
}
