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
/* Its host is down, or no longer the primary. */
void roles_cut(struct server *server);
