/* A copy of what SHOW tells about each connection. The workers only copy, and the control thread sorts. */
#pragma once

#include "shown_state.h"

/* Within a pool, connections come in this order. */
enum {
    STATE_ACTIVE_CLIENT,
    STATE_IDLE_CLIENT,
    STATE_WAITING_CLIENT,
    STATE_CANCEL_REQUEST,
    STATE_QUEUED_CANCEL_REQUEST,
    STATE_LOGIN,
    STATE_FIRST_OF_SERVERS,
    STATE_CANCEL = STATE_FIRST_OF_SERVERS + SHOWN_STATES,
};

struct connection {
    /* In the roll call's `texts`: an offset while those may move. */
    union {
        size_t offset;
        const char *text;
    } database, user, tls;
    const struct settings *reported; /* a reference */
    const void *self;
    const void *link;
    uint64_t id;
    uint64_t connected_at;
    uint64_t request_at;
    uint64_t query_started_at;
    struct address remote;
    struct address local;
    uint32_t backend_pid;
    uint32_t statements;
    int fd;
    int link_fd;
    uint32_t in_start, in_end, out_start, out_end;
    uint32_t streaming;
    uint8_t state;
    uint8_t replication;
    bool close_needed;
};

struct roll_call {
    struct connection **in_order; /* by database, user, state and id */
    size_t count;
    struct buffer connections;
    struct buffer texts;
};

enum sides {
    CLIENTS = 1,
    SERVERS = 2,
};

struct roll_call roll_call_take(enum sides sides);
void roll_call_free(struct roll_call *roll);
