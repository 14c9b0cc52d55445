/* The metrics, for anyone who can reach http_listen: they hold no statement, client's address or secret. For
 * the control thread. */
#pragma once

#include "util/buffer.h"

/* In Prometheus' text format. */
void metrics_write_text(struct buffer *out);
void metrics_write_json(struct buffer *out);
