/* What another process has to know to carry on with a client or a server. A failed read shows in the reader,
 * and leaves only what the connection's own end frees. */
#pragma once

#include "connection.h"
#include "wire/reader.h"

/* All but its pool and its socket. `output` is what it has yet to be sent. */
void passport_put_client(struct buffer *out, const struct client *client, struct bytes output);
/* Returns its login name and, in `input` and `output`, the bytes on their way. All point into the passport.
 */
const char *passport_read_client(struct reader *in, struct client *client, struct bytes *input,
                                 struct bytes *output);

void passport_put_server(struct buffer *out, const struct server *server);
/* For a server that has its seat, its socket and its client. Has it close the old process's statements. */
void passport_read_server(struct reader *in, struct server *server);
