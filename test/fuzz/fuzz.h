/* What every target shares. docs/security.md describes the targets. */
#pragma once

#include "util/buffer.h"

#define FUZZ_TARGETS(X) \
    X(catalog) X(client) X(config) X(console) X(handover) X(hba) X(scram) X(server) X(sql) X(userlist)

/* Each tries one input, and aborts if a property does not hold. */
#define DECLARE_TARGET(name) void fuzz_##name(struct bytes input);
FUZZ_TARGETS(DECLARE_TARGET)

#define BYTES(literal) ((struct bytes){literal, sizeof(literal) - 1})
#define expect(condition) ((condition) ? (void)0 : fuzz_fail("%s:%d: %s", __FILE__, __LINE__, #condition))

_Noreturn void fuzz_fail(const char *format, ...) PRINTF_LIKE(1);
/* Frees both. */
void expect_same(const char *property, struct buffer *one, struct buffer *other);

/* Removes and returns what comes before the separator, or all if there is none. */
struct bytes take_until(struct bytes *input, const char *separator);
/* The same, as a string that the caller frees. */
char *take_string(struct bytes *input, const char *separator);
/* 0 past the end. */
uint8_t take_byte(struct bytes *input);
bool contains(struct bytes input, const char *text);
bool lies_within(struct bytes part, struct bytes whole);
/* In a block of just its size, so that reading past the end is noticed. Release it with free_bytes. */
struct bytes exact_bytes(struct bytes bytes);
void free_bytes(struct bytes bytes);
/* | is a zero byte, and \ with two hexadecimal digits any byte, which keeps binary inputs readable. */
void append_unescaped(struct buffer *out, struct bytes text);
