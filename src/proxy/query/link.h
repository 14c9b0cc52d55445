/* The tie between a client and a server: how it is made, and how it ends. */
#pragma once

#include "exchange.h"

/* Its place in any queue is as of now. */
void link_take_place(struct client *client);
/* Queues a client that has an exchange. */
void link_wait(struct client *client);
/* It keeps its earlier place. */
void link_wait_again(struct client *client);
/* Does nothing for a client that is not waiting. */
void link_stop_waiting(struct client *client);
void link_assign(struct server *server, struct client *client);
/* Begins a transaction on a server that its client has just got or has kept. */
void link_start(struct server *server);

/* For the client's own replies. */
void link_command_complete(struct server *server, const char *tag);
void link_ready(struct server *server);

/* server_fast_close, for a session outside a transaction. */
void link_close_if_obsolete(struct server *server);

/* Unties the two and nothing more. */
void link_detach(struct server *server);
/* The client gives up a server that is in order. */
void link_release(struct server *server);
/* The client is closing, whatever its server is doing. `reason` is NULL unless the pooler is closing it. */
void link_abandon(struct server *server, const char *reason);

/* finish.c */

static inline bool link_is_over(const struct server *server)
{
    return replies_settled(&server->replies) && server->replies.status == 'I' && server->streaming == 0 &&
           !server->client->exchange->resuming;
}

/* Finds out what the transaction left behind, and keeps or releases the server accordingly. */
void link_finish(struct server *server);
/* For a client that is between transactions. */
void link_keep_or_release(struct server *server);
/* After `pins` has changed. */
void link_note_pins(struct server *server);
/* Whether its transaction is known to have done something that has to be read back. */
bool link_expects_state(const struct client *client);
/* A client that was finishing has nothing more to wait for. */
void link_resume(struct client *client);
/* Marks the backend by what a transaction may have done to it. */
void backend_note_effects(struct backend *backend, uint32_t effects);
