/* Text for formats that demand UTF-8, made from names and statements in any encoding. */
#pragma once

#include "util/bytes.h"

/* Of the character at the start of a text that is not empty, or 0 if there is no valid one. */
size_t utf8_character_size(struct bytes text);
/* A copy, which the caller frees, with \xNN for each zero byte and each byte that is not part of a valid
 * character. */
char *utf8_repaired(struct bytes text);
