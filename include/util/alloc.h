/* Allocation that never returns NULL: it draws on the reserve (util/reserve.h), and if that is gone too, the
 * process logs and ends. What a peer can make us allocate is bounded where it is read. */
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

void *xmalloc(size_t size) __attribute__((malloc, returns_nonnull));
void *xcalloc(size_t count, size_t size) __attribute__((malloc, returns_nonnull));
/* Zeroed. `size` is a multiple of `alignment`. */
void *xcalloc_aligned(size_t alignment, size_t size) __attribute__((malloc, returns_nonnull));
void *xrealloc(void *memory, size_t size) __attribute__((returns_nonnull));
/* NULL gives NULL. */
char *xstrdup(const char *text);
/* Copies exactly `size` bytes and adds a terminator. */
char *xmemdup(const void *data, size_t size) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));
/* Wipes a string before freeing it. NULL is allowed. */
void free_secret(char *secret);
