/* A model of PostgreSQL's main loop, which shares no logic with the reply queue. Messages are only their
 * types, and each reply names the message that caused it. */
#pragma once

#include <stdbool.h>

enum {
    MAX_REQUESTS = 256,
    MAX_REPLIES = 4096,
    NO_CAUSE = -1,
    FATAL_REPLY = '!',
};

struct request {
    char type;
    unsigned copies; /* how many COPY FROM STDIN statements a Query or Execute has */
    bool discarded;  /* read while skipping to a Sync */
};

struct reply {
    char type;
    int cause;
    bool last; /* for its cause */
};

struct backend {
    unsigned *choices;
    unsigned error_odds; /* one step in this many fails */

    struct request requests[MAX_REQUESTS];
    int sent, read;
    struct reply replies[MAX_REPLIES];
    int written, flushed, delivered;

    int running; /* the request that is being worked on */
    unsigned copies_left;
    bool copying;
    bool skipping;
    bool in_batch;
    bool may_fail_commit;
    bool dead;
};

/* Reads one message, or fails a COPY. Returns false if it is waiting for input. */
bool backend_step(struct backend *backend);
/* What may happen at any time: a notice, notification or ParameterStatus, or a full output buffer. */
void backend_fidget(struct backend *backend);
/* Returns false if nothing has left the output buffer. */
bool backend_deliver(struct backend *backend, struct reply *reply);
/* Another client could start now, and would get only its own replies. */
bool backend_at_rest(const struct backend *backend);
