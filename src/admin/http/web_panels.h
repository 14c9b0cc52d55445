/* The tables of the web page. For the control thread. */
#pragma once

#include "json.h"

void panels_write_json(struct buffer *out);
