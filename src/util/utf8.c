#include "util/utf8.h"

#include <stdint.h>
#include <stdio.h>

#include "util/alloc.h"

size_t utf8_character_size(struct bytes text)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const unsigned char *bytes = (const unsigned char *)text.data;
    if (bytes[0] < 0x80)
        return bytes[0] != 0;
    size_t size = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8 || size > text.size)
        return 0;
    uint32_t point = bytes[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3f);
    }
    bool is_surrogate = point >= 0xd800 && point <= 0xdfff;
    return point >= least[size] && point <= 0x10ffff && !is_surrogate ? size : 0;
}

static char *put_escape(char *out, char byte)
{
    return out + snprintf(out, UTF8_ESCAPE_SIZE + 1, "\\x%02x", (unsigned char)byte);
}

char *utf8_repaired(struct bytes text)
{
    char *copy = xmalloc(text.size * UTF8_ESCAPE_SIZE + 1), *end = copy;
    while (text.size > 0) {
        size_t size = utf8_character_size(text);
        end = size > 0 ? mempcpy(end, text.data, size) : put_escape(end, text.data[0]);
        text = bytes_after(text, size > 0 ? size : 1);
    }
    *end = '\0';
    return copy;
}

/* Control characters, the separators of lines and paragraphs, and what changes the direction of the text. */
static bool steers_display(struct bytes character)
{
    const unsigned char *bytes = (const unsigned char *)character.data;
    if (character.size == 1)
        return bytes[0] < ' ' || bytes[0] == 0x7f;
    if (bytes[0] == 0xc2)
        return bytes[1] < 0xa0;
    unsigned point = bytes[0] == 0xe2 ? 0x2000 | (bytes[1] & 0x3fU) << 6 | (bytes[2] & 0x3fU) : 0;
    return (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

char *utf8_put_printable(char *out, struct bytes text, const char *spared)
{
    for (size_t i = 0; i < text.size;) {
        char byte = text.data[i];
        if (byte >= ' ' && byte <= '~') {
            *out++ = text.data[i++];
            continue;
        }
        struct bytes character = {text.data + i, utf8_character_size(bytes_after(text, i))};
        bool passes = character.size > 0 && (!steers_display(character) || strchr(spared, byte) != NULL);
        out = passes ? mempcpy(out, character.data, character.size) : put_escape(out, byte);
        i += passes ? character.size : 1;
    }
    return out;
}
