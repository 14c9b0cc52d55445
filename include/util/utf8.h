/* Text for formats that demand UTF-8, made from names and statements in any encoding. */
#pragma once

#include "util/bytes.h"

/* A copy, which the caller frees, with \xNN for each zero byte and each byte that is not part of a valid
 * character. */
char *utf8_repaired(struct bytes text);
