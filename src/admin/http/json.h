/* Jansson, with the project's texts and buffers. */
#pragma once

#include <jansson.h>

#include "util/buffer.h"

#define JSON_TYPE "application/json"

/* Of text in any encoding. */
json_t *json_text(struct bytes text);
/* Takes over the value. */
void json_write(struct buffer *out, json_t *value);
