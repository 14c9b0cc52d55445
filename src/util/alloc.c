#include "util/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/log.h"
#include "util/reserve.h"

static void draw_on_reserve(void)
{
    if (!reserve_draw()) {
        log_write(LEVEL_FATAL, "out of memory");
        _Exit(EXIT_FAILURE);
    }
}

void *xmalloc(size_t size)
{
    void *memory;
    while ((memory = malloc(size ? size : 1)) == NULL)
        draw_on_reserve();
    return memory;
}

void *xcalloc(size_t count, size_t size)
{
    void *memory;
    while ((memory = calloc(count ? count : 1, size ? size : 1)) == NULL)
        draw_on_reserve();
    return memory;
}

void *xcalloc_aligned(size_t alignment, size_t size)
{
    void *memory;
    while ((memory = aligned_alloc(alignment, size)) == NULL)
        draw_on_reserve();
    return memset(memory, 0, size);
}

void *xrealloc(void *memory, size_t size)
{
    void *moved;
    while ((moved = realloc(memory, size ? size : 1)) == NULL)
        draw_on_reserve();
    return moved;
}

char *xstrdup(const char *text)
{
    return text ? xmemdup(text, strlen(text)) : NULL;
}

char *xmemdup(const void *data, size_t size)
{
    char *copy = xmalloc(size + 1);
    if (size > 0)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

char *xasprintf(const char *format, ...)
{
    for (;;) {
        char *text;
        va_list args;
        va_start(args, format);
        int length = vasprintf(&text, format, args);
        va_end(args);
        if (length >= 0)
            return text;
        draw_on_reserve();
    }
}

void free_secret(char *secret)
{
    if (secret != NULL)
        explicit_bzero(secret, strlen(secret));
    free(secret);
}
