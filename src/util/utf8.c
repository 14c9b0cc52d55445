#include "util/utf8.h"

#include <stdint.h>
#include <stdio.h>

#include "util/alloc.h"

#define ESCAPE_SIZE (sizeof "\\x00" - 1)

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

char *utf8_repaired(struct bytes text)
{
    char *copy = xmalloc(text.size * ESCAPE_SIZE + 1), *end = copy;
    while (text.size > 0) {
        size_t size = utf8_character_size(text);
        if (size > 0)
            end = mempcpy(end, text.data, size);
        else
            end += snprintf(end, ESCAPE_SIZE + 1, "\\x%02x", (unsigned char)text.data[0]);
        text = bytes_after(text, size > 0 ? size : 1);
    }
    *end = '\0';
    return copy;
}
