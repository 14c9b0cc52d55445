/* Model backends: PostgreSQL's side of the protocol. */
#pragma once

#include "sockets.h"

/* More logins than this, on connections that the pooler keeps open, are a violation. */
void backends_limit(unsigned pool_size);
void backend_accept(struct socket *socket);
/* Ends one at random: with a 57P01 whose detail is the tag that it was running, or without a word. */
void backends_kill_one(bool silently);
void backends_require_idle(void);
