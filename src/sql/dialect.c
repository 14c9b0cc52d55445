/* What encodings do to the reading of a text. */
#include <strings.h>

#include "lexer.h"

static bool named(const char *value, const char *name)
{
    return value != NULL && strcasecmp(value, name) == 0;
}

static enum multibyte multibyte_of(const char *encoding)
{
    /* GB18030's four-byte characters are two pairs. */
    if (named(encoding, "BIG5") || named(encoding, "GBK") || named(encoding, "UHC") ||
        named(encoding, "GB18030"))
        return MULTIBYTE_PAIRS;
    if (named(encoding, "JOHAB"))
        return MULTIBYTE_JOHAB;
    if (named(encoding, "SJIS"))
        return MULTIBYTE_SJIS;
    return named(encoding, "SHIFT_JIS_2004") ? MULTIBYTE_SJIS_2004 : MULTIBYTE_SAFE;
}

/* The server reports "UNICODE" back to a client that asks for UTF8 by that name. */
static const char *canonical(const char *encoding)
{
    return named(encoding, "UNICODE") ? "UTF8" : encoding;
}

struct sql_dialect sql_dialect_of(const char *client_encoding, const char *server_encoding,
                                  const char *standard_conforming_strings)
{
    const char *server = server_encoding ? server_encoding : "UTF8";
    const char *client = client_encoding ? canonical(client_encoding) : server;
    return (struct sql_dialect){
        .backslash_escapes = named(standard_conforming_strings, "off"),
        .converted = !named(client, server) && !named(client, "SQL_ASCII") && !named(server, "SQL_ASCII"),
        .multibyte = (uint8_t)multibyte_of(client),
        .legacy_server = !named(server, "UTF8"),
    };
}

size_t sql_char_size(const char *at, const char *end, struct sql_dialect dialect)
{
    uint8_t lead = (uint8_t)*at;
    bool half_width_kana = dialect.multibyte >= MULTIBYTE_SJIS && lead >= 0xa1 && lead <= 0xdf;
    if (lead < 0x80 || dialect.multibyte == MULTIBYTE_SAFE || half_width_kana)
        return 1;
    size_t size = dialect.multibyte == MULTIBYTE_JOHAB && lead == 0x8f ? 3 : 2;
    /* No trail byte is below '0'. The server rejects such a text; our quotes must still pair up. */
    for (size_t i = 1; i < size; i++)
        if (at + i == end || (uint8_t)at[i] < '0')
            return i;
    return size;
}

/* SHIFT_JIS_2004 has two-byte characters that become a backslash and a tilde. */
bool sql_converts_to_ascii(struct bytes text)
{
    return memmem(text.data, text.size, "\x81\x5f", 2) || memmem(text.data, text.size, "\x81\xb0", 2);
}
