/* Text for formats that demand UTF-8, made from names and statements in any encoding. */
#pragma once

#include "util/bytes.h"

enum {
    UTF8_ESCAPE_SIZE = sizeof "\\x00" - 1
};

/* Of the character at the start of a text that is not empty, or 0 if there is no valid one. */
size_t utf8_character_size(struct bytes text);
/* A copy, which the caller frees, with \xNN for each zero byte and each byte that is not part of a valid
 * character. */
char *utf8_repaired(struct bytes text);
/* Writes the text with \xNN for those bytes, and for each byte of a character that would steer a terminal or
 * an editor, other than the ASCII ones in `spared`. It needs room for a terminator, adds none, and returns
 * the end. */
char *utf8_put_printable(char *out, struct bytes text, const char *spared);
