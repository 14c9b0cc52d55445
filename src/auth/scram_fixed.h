/* The first steps of SCRAM with their random part given, as the RFC's examples need. */
#pragma once

#include "auth/scram.h"

enum scram_result scram_server_start_with(struct scram_server *server, const struct scram_keys *keys,
                                          struct scram_binding binding, struct bytes nonce,
                                          struct bytes message, struct buffer *out);
void scram_client_start_with(struct scram_client *client, struct scram_binding binding, const char *user,
                             struct bytes nonce, struct buffer *out);
