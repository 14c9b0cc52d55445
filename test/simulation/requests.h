/* A model client's session: what it asks next, and whether a reply is the right one. Free of I/O. */
#pragma once

#include "schedule.h"
#include "wire/writer.h"

enum {
    MAX_IN_FLIGHT = 2
};

struct awaited {
    unsigned tag;
    const char *types;   /* of the replies still to come; one D stands for all rows */
    const char *command; /* if it has no tag */
    unsigned rows_seen;
    bool failed;
    bool may_be_canceled;
};

struct session {
    const struct plan *plan;
    unsigned client;
    char application[VALUE_SIZE];
    char work_mem[VALUE_SIZE];
    char key[8]; /* for cancels */
    char status; /* 0 until it has logged in */
    bool prepared;
    bool has_unnamed;
    unsigned block[3]; /* the tags in its open transaction */
    unsigned block_size;
    struct awaited awaited[MAX_IN_FLIGHT];
    unsigned in_flight;
};

void session_begin(struct session *session, const struct plan *plan, unsigned client, struct buffer *out);
/* Whether another request may follow the one in flight. */
bool session_can_pipeline(const struct session *session);
void session_ask(struct session *session, struct buffer *out);
/* Returns false if the message ends the session. */
bool session_take(struct session *session, const struct message *message);
