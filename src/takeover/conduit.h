/* Letters over a Unix socket. */
#pragma once

#include "proxy/transfer.h"

struct conduit;

struct conduit_events {
    /* Takes over the letter. */
    void (*letter)(struct letter *letter);
    /* The conduit has failed or been closed by the other end, and is still to be closed at this one. */
    void (*broken)(void);
};

/* Takes over a non-blocking socket. */
struct conduit *conduit_open(int fd);
/* Sends what the socket takes at once, and drops the rest. */
void conduit_close(struct conduit *conduit);
/* Closes it once all has been sent, however long the other end takes. There are no more events. */
void conduit_part(struct conduit *conduit);
/* Takes over the letter. */
void conduit_send(struct conduit *conduit, struct letter *letter);
bool conduit_is_flushed(const struct conduit *conduit);
/* Blocks for the next letter. NULL if the conduit breaks or the time passes. */
struct letter *conduit_await(struct conduit *conduit, uint64_t patience);
/* From now on letters arrive by events. */
void conduit_watch(struct conduit *conduit, const struct conduit_events *events);
/* Acts on what has come, for a caller that has been held up and must not mistake that for silence. */
void conduit_catch_up(struct conduit *conduit);
