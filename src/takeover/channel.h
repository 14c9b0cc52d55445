/* Letters over a Unix socket. */
#pragma once

#include "proxy/transfer.h"

struct channel;

struct channel_events {
    /* Takes over the letter. */
    void (*letter)(struct letter *letter);
    /* The channel has failed or been closed by the other end, and is still to be closed at this one. */
    void (*broken)(void);
};

/* Takes over a non-blocking socket. */
struct channel *channel_open(int fd);
/* Sends what the socket takes at once, and drops the rest. */
void channel_close(struct channel *channel);
/* Takes over the letter. */
void channel_send(struct channel *channel, struct letter *letter);
bool channel_is_flushed(const struct channel *channel);
/* Blocks for the next letter. NULL if the channel breaks or the time passes. */
struct letter *channel_await(struct channel *channel, uint64_t patience);
/* From now on letters arrive by events. */
void channel_watch(struct channel *channel, const struct channel_events *events);
/* Acts on what has come, for a caller that has been held up and must not mistake that for silence. */
void channel_catch_up(struct channel *channel);
