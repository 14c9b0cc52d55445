/* The only form in which a statement may be shown: on the console, in the log or on the web page. */
#pragma once

#include "sql/verdict.h"

enum {
    SQL_REDACTED_SIZE = 1024
};

/* Writes the text as one line of valid UTF-8, with no comments and with ? for each literal. It ends in ...
 * where it is too long, or where what follows might be the inside of a literal. Returns its length. */
size_t sql_redact(struct bytes text, struct sql_dialect dialect, char out[SQL_REDACTED_SIZE]);
