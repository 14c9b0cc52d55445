/* The log, in PgBouncer's line format or as JSON. Callable from any thread, and it never blocks one: each
 * destination has a queue and a thread of its own. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/alloc.h"

enum log_level {
    LEVEL_NONE = -1,
    LEVEL_FATAL,
    LEVEL_ERROR,
    LEVEL_WARNING,
    LEVEL_LOG,
    LEVEL_DEBUG,
    LEVEL_NOISE,
};

enum {
    MAX_LOG_MESSAGE = 2048
};

/* The connection that a line is about. What is not known is NULL or 0. */
struct log_subject {
    bool is_server;
    const void *self;
    uint64_t id;
    const char *database;
    const char *user;
    const char *application_name;
    const char *address; /* the next three together */
    const char *host;
    int port;
    int client_pid;
    uint32_t backend_pid;
};

/* Opens a file for log_use_file. Returns -1 and sets errno on failure. */
int log_open_file(const char *path);
/* Takes over `file` (-1 for none) and closes the previous one. */
void log_use_file(int file);
/* Standard error gets the levels up to `most_detailed`. If it leads to the journal, they go there natively.
 */
void log_use_stderr(enum log_level most_detailed);
/* A NULL `ident` turns syslog off. It gets no DEBUG or NOISE. For an unknown facility, this takes `daemon`
 * and returns false. */
bool log_use_syslog(const char *ident, const char *facility);
void log_use_json(bool json);
/* 1 adds DEBUG and 2 adds NOISE. */
void log_set_verbose(int verbose);
/* Between these two, lines are only queued and the log starts no thread, so the process may fork. The first
 * comes before any line, and a FATAL ends it too. */
void log_hold(void);
void log_release(void);

bool log_enabled(enum log_level level);
/* What is not printable UTF-8 is escaped, so that a client's text cannot forge a line or steer a terminal. */
void log_write(enum log_level level, const char *format, ...) PRINTF_LIKE(2);
void log_about(const struct log_subject *subject, enum log_level level, const char *message);

/* Waits until all lines so far are written, except to a destination that is stuck. A FATAL and exit() do so
 * too. */
void log_flush(void);
