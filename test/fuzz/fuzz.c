#include "fuzz.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void fuzz_fail(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fputs("VIOLATION: ", stderr);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    abort();
}

static void print_around(struct bytes text, size_t at)
{
    const size_t context = 120;
    struct bytes part = bytes_first(bytes_after(text, at > context ? at - context : 0), 2 * context);
    for (size_t i = 0; i < part.size; i++)
        fprintf(stderr, isprint((uint8_t)part.data[i]) ? "%c" : "\\%02x", (uint8_t)part.data[i]);
    fputc('\n', stderr);
}

void expect_same(const char *property, struct buffer *one, struct buffer *other)
{
    struct bytes a = buffer_bytes(one), b = buffer_bytes(other);
    if (!bytes_equal(a, b)) {
        size_t at = 0;
        while (at < a.size && at < b.size && a.data[at] == b.data[at])
            at++;
        print_around(a, at);
        print_around(b, at);
        fuzz_fail("%s", property);
    }
    buffer_free(one);
    buffer_free(other);
}

struct bytes take_until(struct bytes *input, const char *separator)
{
    const char *end = memmem(input->data, input->size, separator, strlen(separator));
    struct bytes part = bytes_first(*input, end != NULL ? (size_t)(end - input->data) : input->size);
    *input = bytes_after(*input, part.size + (end != NULL ? strlen(separator) : 0));
    return part;
}

char *take_string(struct bytes *input, const char *separator)
{
    struct bytes part = take_until(input, separator);
    return xmemdup(part.data, part.size);
}

uint8_t take_byte(struct bytes *input)
{
    if (input->size == 0)
        return 0;
    *input = bytes_after(*input, 1);
    return (uint8_t)input->data[-1];
}

bool contains(struct bytes input, const char *text)
{
    return memmem(input.data, input.size, text, strlen(text)) != NULL;
}

bool lies_within(struct bytes part, struct bytes whole)
{
    return part.size == 0 || (part.data >= whole.data && part.data + part.size <= whole.data + whole.size);
}

struct bytes exact_bytes(struct bytes bytes)
{
    return (struct bytes){memcpy(xmalloc(bytes.size + (bytes.size == 0)), bytes.data, bytes.size),
                          bytes.size};
}

void free_bytes(struct bytes bytes)
{
    free((char *)bytes.data);
}

void append_unescaped(struct buffer *out, struct bytes text)
{
    while (text.size > 0) {
        uint8_t byte = take_byte(&text);
        if (byte == '|') {
            byte = 0;
        } else if (byte == '\\' && text.size > 1 && isxdigit((uint8_t)text.data[0]) &&
                   isxdigit((uint8_t)text.data[1])) {
            byte = (uint8_t)strtoul((char[]){text.data[0], text.data[1], '\0'}, NULL, 16);
            text = bytes_after(text, 2);
        }
        buffer_append(out, &byte, 1);
    }
}
