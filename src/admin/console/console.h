/* The admin console. A session and its simple queries are in console.c, the extended protocol in
 * console_extended.c, the syntax in commands_syntax.c, and what each command does in the other commands*.c.
 */
#pragma once

#include "proxy/proxy.h"
#include "show/table.h"
#include "wire/reader.h"

enum {
    MAX_WORD_SIZE = 64
};

/* A command as a client wrote it. */
struct request {
    const struct command *command;
    const struct topic *topic;    /* of a SHOW */
    char argument[MAX_WORD_SIZE]; /* empty if it has none */
    char *value;                  /* of a SET, the statement to explain, or a name */
    char *text;
};

struct session {
    struct client *client;
    bool admin;
    struct request request; /* the one that is running or waiting; otherwise it has no command */
    struct table table;     /* for its rows */
    char *tag;              /* if that is not its command's name */
    struct alarm poll;
    struct task release;

    /* The extended protocol. */
    struct named_request *statements;
    struct named_request *portals;
    size_t statements_size;
    struct named_request *executing; /* the portal that the request came from */
    bool awaits_sync;
    bool skipping; /* after an error, up to a Sync */
};

enum outcome {
    COMMAND_FAILED, /* and has sent its error */
    COMMAND_DONE,
    COMMAND_WAITS,
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): what most rows leave out comes last. */
struct command {
    const char *name;
    const char *usage; /* for SHOW HELP, or NULL */
    enum syntax {
        TAKES_NOTHING,
        TAKES_WORD, /* or nothing */
        TAKES_TOPIC,
        TAKES_SETTING,
        TAKES_STATEMENT,
        TAKES_HOST,
        TAKES_KIND_AND_NAME, /* which is written like a host, and may be missing */
    } syntax;
    enum outcome (*run)(struct session *session);
    /* Called at once if `run` says that it waits, and then for as long as this says so. */
    enum outcome (*poll)(struct session *session);
    /* Optional: the wait was cancelled. */
    void (*undo)(struct session *session);
    const char *columns; /* of the rows that it writes to session_table, if any */
    bool for_stats_users;
};

extern const struct console_hooks console_hooks;
/* For a command that was waiting for a pause to take hold. */
extern const struct error resumed_early;

/* Each file of commands has a table, which ends with an empty row and is listed in commands.c. */
extern const struct command process_commands[], database_commands[], host_commands[], cache_commands[];
/* NULL if there is none by that name. */
const struct command *command_named(const char *name);

/* Returns NULL, or an error message to free. Free the request either way. */
char *request_parse(struct request *request, const char *text);
void request_free(struct request *request);
/* NULL if it gives no rows. */
const char *request_columns(const struct request *request);

/* For commands. */

/* Starts the result. Nothing may fail after this. */
struct table *session_table(struct session *session);
void session_notice(struct session *session, const char *message, const char *detail);
/* These return COMMAND_FAILED. The first has PgBouncer's SQLSTATE for whatever goes wrong on the console. */
enum outcome session_error(struct session *session, const char *format, ...) PRINTF_LIKE(2);
enum outcome session_fail(struct session *session, const struct error *error);
enum outcome session_refuse_syntax(struct session *session);
/* For the extended protocol. */

struct buffer *session_output(struct session *session);
/* Parses the text and runs it. */
void session_run(struct session *session, const char *text);
/* Returns false if the message is of no type that it knows. */
bool extended_take(struct session *session, const struct message *message);
struct table extended_table(struct session *session);
/* Ends the Execute whose command is done. */
void extended_complete(struct session *session, const char *tag);
/* The statements, on their way to another process. */
void extended_save(void *session, struct buffer *out);
void extended_restore(void *session, struct bytes saved);
/* A simple query ends the portals and the unnamed statement. */
void extended_interrupt(struct session *session);
/* NULL means all. Returns whether there was such a statement. */
bool extended_deallocate(struct session *session, const char *name);
