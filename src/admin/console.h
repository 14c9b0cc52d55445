/* The admin console: a session's protocol in console.c, and what its commands do in commands.c. */
#pragma once

#include "proxy/proxy.h"

enum {
    MAX_WORD_SIZE = 64
};

struct session {
    struct client *client;
    bool admin;
    /* The command that is waiting to answer, if any. */
    const struct command *waiting;
    char argument[MAX_WORD_SIZE]; /* empty if it has none */
    const char *statement;        /* what follows that, while the command runs */
    struct alarm poll;
};

struct command {
    const char *name;
    const char *usage;
    /* Ends with session_complete or session_error, unless it has `is_done` and returns true. */
    bool (*run)(struct session *session);
    bool (*is_done)(struct session *session);
    /* Optional: the wait is over, for whatever reason. */
    void (*stopped)(struct session *session, bool canceled);
    bool for_stats_users;
    bool takes_statement;
};

extern const struct console_hooks console_hooks;

/* NULL if there is none by that name. */
const struct command *command_named(const char *name);

struct buffer *session_output(struct session *session);
void session_complete(struct session *session, const char *tag);
/* Returns false, for the command to return. */
bool session_error(struct session *session, const char *format, ...) PRINTF_LIKE(2);
void session_fail_command(struct session *session, const struct error *error);
