/* The kinds of field in a passport, beyond the protocol's own. */
#pragma once

#include "net/address.h"
#include "session/settings.h"
#include "wire/reader.h"
#include "wire/writer.h"

/* The text may be NULL. */
void put_optional(struct buffer *out, const char *text);
const char *read_optional(struct reader *in);
void put_settings(struct buffer *out, const struct settings *settings);
/* A new reference. */
const struct settings *read_settings(struct reader *in);
void put_address(struct buffer *out, const struct address *address);
struct address read_address(struct reader *in);

void read_into(struct reader *in, void *field, size_t size);
/* What put_value wrote. */
struct bytes read_bytes(struct reader *in);
/* A byte that is one of an enum's first `count` values. */
unsigned read_choice(struct reader *in, unsigned count);
