/* What a transaction may have done, gathered as its statements are sent. */
#pragma once

#include "exchange.h"

/* Adds to the exchange a statement that is about to run. `bind` is the body of its Bind from the parameter
 * formats on, or empty. Returns whether it has commands. */
bool note_statement(struct client *client, struct bytes text, const struct sql_shape *shape,
                    struct bytes bind);
/* Likewise for something that cannot be read. */
void note_unknown(struct client *client);
