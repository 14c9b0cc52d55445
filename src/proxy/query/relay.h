/* Sending messages to a server for a purpose, and dealing with their replies accordingly. */
#pragma once

#include "connection.h"
#include "session/script.h"
#include "wire/reader.h"

/* Why a message was sent. The comment names the entry's subject. */
enum purpose {
    FOR_CLIENT,
    FOR_NOBODY,
    FOR_HELP, /* the pooler's, on the client's behalf, so only its error is the client's */
    FOR_REPLAY_SETTING,
    FOR_REFUSAL, /* struct error: made to fail, with this error instead */
    FOR_RIDER,   /* struct client, or NULL once it has left or was taken back */
    FOR_PRELUDE,
    FOR_PRELUDE_SETTING, /* one of the client's own */
    FOR_ERRAND,          /* struct row_taker, or NULL */
    FOR_EVICTION,        /* the copy's number */
    FOR_PARSE,           /* struct parse, like the next three */
    FOR_REPLAY,
    FOR_DESCRIPTION,
    FOR_LEARNING,
    FOR_SESSION_PARSE, /* struct session_parse */
    FOR_REVIEW,
    FOR_RENAMED,  /* struct prepared */
    FOR_CLOSE,    /* struct prepared */
    FOR_UNNAMED,  /* the statement that becomes the unnamed one, or NULL if that ends */
    FOR_COMMANDS, /* struct commands */
    PURPOSES,
};

enum outcome {
    CONFIRMED, /* for a Query: it has ended, perhaps with an error */
    FAILED,
    SKIPPED, /* also when the connection closes */
};

struct purpose_rules {
    enum {
        HIDDEN,
        ERRORS_SHOWN,
        SHOWN
    } visibility;
    /* Optional; gets whole messages, except rows that are shown. Returns whether it has dealt with it. */
    bool (*reply)(struct server *server, const struct owed *entry, const struct message *message);
    /* Optional; runs exactly once, after the last reply. */
    void (*ended)(struct server *server, const struct owed *entry, enum outcome outcome);
};

/* Records a message that the caller has written, or is about to. */
static inline void server_sent(struct server *server, char type, enum purpose purpose, const void *subject)
{
    replies_sent(&server->replies, type, (uint8_t)purpose, (void *)subject);
    server->unflushed = type != 'H' && !request_ends_with_ready(type);
}

/* The server has met an error, and the next message is not behind a Sync. */
static inline bool server_will_skip(const struct server *server)
{
    return server->replies.skipping && server->replies.count == 0;
}

void server_send_sync(struct server *server, enum purpose purpose);
void server_send_close(struct server *server, const char *name, enum purpose purpose, const void *subject);
void server_send_close_portal(struct server *server, const char *name, enum purpose purpose);
void server_send_query(struct server *server, const char *sql, enum purpose purpose, const void *subject);
/* Leaves it in an aborted transaction. */
void server_send_abort(struct server *server);
/* Sends Flush if the server may be holding replies back. */
void server_ask_for_replies(struct server *server);

/* Sends each statement of a script through the extended protocol, with no Sync. */
struct server_script {
    struct script script;
    struct server *server;
    enum purpose purpose;
    const void *subject;
    enum script_naming {
        NAMING_UNNAMED,
        NAMING_KEPT,    /* constant statements stay prepared */
        NAMING_SCRATCH, /* leaves the unnamed statement and portal alone */
    } naming;
    const char *opening; /* if not NULL, goes before the first statement, and is then cleared */
};

struct server_script server_script(struct server *server, enum purpose purpose, enum script_naming naming);
void server_script_run(struct server_script *script, const char *constant_sql);

/* From version 18, what follows an Execute with no Sync or COMMIT between them is inside a transaction block.
 * A Query is then not even committed. */
bool server_chains_executes(const struct server *server);

void relay_input(struct server *server);
/* Whether the next reply is one that its client sees. */
bool relay_shows_next(const struct server *server);
/* These two deal with the server themselves when something is wrong. */
bool relay_message_valid(struct server *server, const struct message *message);
bool relay_is_fatal(struct server *server, const struct message *message);
void relay_note_parameter(struct server *server, struct bytes body);

enum {
    MAX_REPORTED_PARAMETERS = 256
};
extern const struct error too_many_parameters;

/* Ends every entry as skipped. */
void relay_drop_all(struct server *server);
