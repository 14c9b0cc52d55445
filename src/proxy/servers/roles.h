/* Keeping server connections, and what clients are told, in line with whether a host is a standby. */
#pragma once

#include "connection.h"

/* At the end of a login. Returns false, having failed it, if the pool is for a primary and this is none. */
bool roles_admit(struct server *server);
/* The server has reported a new value of in_hot_standby. */
void roles_note(struct server *server, const char *in_hot_standby);
/* What it reported at its login becomes what the pool greets with. */
void roles_learn_greeting(struct server *server);
/* A connection has failed or ended, so the host may have changed unseen. */
void roles_doubt(struct pool *pool);
void roles_cut(struct server *server);

/* Closes it, and returns true, if its host has since been found down or no longer the primary. A commit there
 * would be lost, so nothing more may pass either way. */
static inline bool roles_cut_if_due(struct server *server)
{
    bool is_due = server->seat.opened_at < server_pool(server)->cut_at && seat_is_obsolete(&server->seat);
    if (is_due)
        roles_cut(server);
    return is_due;
}
