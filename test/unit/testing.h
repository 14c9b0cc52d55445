/* cmocka, the headers that must come before it, and assertions about bytes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "util/buffer.h"

/* A string literal that may hold zeroes, without its terminator. */
#define BYTES(literal) ((struct bytes){literal, sizeof(literal) - 1})

#define assert_bytes_equal(actual, expected)              \
    do {                                                  \
        struct bytes got = (actual), wanted = (expected); \
        assert_int_equal(got.size, wanted.size);          \
        assert_true(bytes_equal(got, wanted));            \
    } while (0)

/* Also empties the buffer. */
#define assert_written(buffer, literal)                           \
    do {                                                          \
        assert_bytes_equal(buffer_bytes(buffer), BYTES(literal)); \
        buffer_free(buffer);                                      \
    } while (0)

/* A copy with nothing behind it, so that the sanitizer sees any read past the end. The caller frees it. */
static inline char *exact_copy(struct bytes bytes)
{
    return memcpy(xmalloc(bytes.size), bytes.data, bytes.size);
}
