#include "json.h"

#include <stdlib.h>

#include "util/utf8.h"

enum {
    REAL_DIGITS = 15 /* more would show the error of a binary fraction */
};

json_t *json_text(struct bytes text)
{
    char *repaired = utf8_repaired(text);
    json_t *string = json_string(repaired);
    free(repaired);
    return string;
}

static int append(const char *text, size_t size, void *out)
{
    buffer_append(out, text, size);
    return 0;
}

void json_write(struct buffer *out, json_t *value)
{
    json_dump_callback(value, append, out, JSON_COMPACT | JSON_REAL_PRECISION(REAL_DIGITS));
    buffer_append(out, "\n", 1);
    json_decref(value);
}
