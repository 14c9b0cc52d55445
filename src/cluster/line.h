/* One libpq connection that never blocks, on the monitor's thread. */
#pragma once

#include "cluster/libpq.h"

struct line;

enum failure {
    FAILURE_BROKEN,   /* the host may be down, or only this connection */
    FAILURE_CLOSED,   /* the server is starting or stopping */
    FAILURE_REJECTED, /* the server runs, and has said no */
};

/* None is called from within a function below. After `failed`, the owner has to close the line. */
struct line_events {
    void (*opened)(void *owner, struct line *line);
    /* With the last result of what was sent. */
    void (*answered)(void *owner, struct line *line, const PGresult *result);
    void (*failed)(void *owner, struct line *line, enum failure failure, const char *reason);
};

struct line *line_open(const struct libpq_target *target, const struct line_events *events, void *owner);
/* One of these two at a time, once it is open. */
void line_send(struct line *line, const char *sql);
void line_run_prepared(struct line *line, const char *name);
/* Whether something has arrived that the loop has yet to get to. */
bool line_has_input(const struct line *line);
/* No event follows. NULL is allowed. */
void line_close(struct line *line);
