#include "fields.h"

void put_optional(struct buffer *out, const char *text)
{
    put_byte(out, text != NULL);
    if (text != NULL)
        put_cstring(out, text);
}

const char *read_optional(struct reader *in)
{
    return reader_byte(in) ? reader_cstring(in) : NULL;
}

void read_into(struct reader *in, void *field, size_t size)
{
    struct bytes bytes = reader_bytes(in, size);
    memcpy(field, bytes.data, bytes.size);
}

struct bytes read_bytes(struct reader *in)
{
    return reader_bytes(in, reader_u32(in));
}

void put_settings(struct buffer *out, const struct settings *settings)
{
    for (struct setting each = {0}; settings_next(settings, &each);) {
        put_optional(out, each.name);
        put_cstring(out, each.value);
    }
    put_optional(out, NULL);
}

const struct settings *read_settings(struct reader *in)
{
    struct settings_builder builder = {0};
    for (const char *name; (name = read_optional(in)) != NULL;)
        settings_add(&builder, name, reader_cstring(in));
    return settings_build(&builder);
}

void put_address(struct buffer *out, const struct address *address)
{
    put_byte(out, (char)address->family);
    put_u16(out, address->port);
    buffer_append(out, address->ip, sizeof address->ip);
}

struct address read_address(struct reader *in)
{
    struct address address = {.family = (uint8_t)reader_byte(in)};
    address.port = reader_u16(in);
    read_into(in, address.ip, sizeof address.ip);
    return address;
}

unsigned read_choice(struct reader *in, unsigned count)
{
    unsigned value = (uint8_t)reader_byte(in);
    in->failed |= value >= count;
    return in->failed ? 0 : value;
}
