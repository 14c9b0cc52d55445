/* What holds for loading any configuration. */
#pragma once

#include "config/config.h"
#include "confine.h"

/* Appends all that a snapshot says, as far as its interface shows it. */
void describe_config(struct buffer *out, const struct config *config);
/* Checks the messages of a load that gave `config`, appends them to `out`, and empties the list. */
void describe_outcome(struct buffer *out, const struct config *config,
                      struct config_diagnostics *diagnostics);
/* Loads `path`, after putting the input's files in place as they are, and again as Windows saves them. Both
 * must give the same. The files stay. Returns the snapshot, or NULL. */
const struct config *load_both_ways(const char *path, const char *first_name, struct bytes input);
