/* The meeting point: the abstract socket on which a new process finds the running one, and is welcomed with
 * its listeners or refused. */
#pragma once

#include "conduit.h"
#include "net/address.h"

struct meeting_events {
    /* Why nobody may take over just now, or NULL. */
    const char *(*obstacle)(void);
    /* Takes over the conduit. */
    void (*welcomed)(struct conduit *conduit, int pid);
};

/* That of the process with these settings. */
struct endpoint meeting_point(const struct config_settings *settings);
/* Who is at the other end. */
struct address peer_of(int fd);

/* Takes over the old process's socket, for meeting_point_open. */
void meeting_point_inherit(int fd);
/* Logs why if it cannot. */
void meeting_point_open(const struct meeting_events *events);
/* Leaves it to another process, and takes it back. */
void meeting_point_leave(void);
void meeting_point_return(void);
