/* A connection to a server. Only the worker of its seat's lane touches it, or the control thread while the
 * workers are halted. */
#pragma once

#include "net/address.h"
#include "net/stream.h"
#include "pool/accounts.h"
#include "pool/pool.h"
#include "session/copies.h"
#include "session/startup.h"
#include "util/roster.h"
#include "wire/replies.h"

enum server_state {
    SERVER_LOGIN,
    SERVER_READY,
    SERVER_CLOSED, /* it keeps its seat until its cancel requests are done */
};

/* What a backend holds of its clients' sessions. */
struct backend {
    const struct settings *reported;            /* its ParameterStatus values */
    const struct settings *first_reported;      /* before any client had it */
    const struct settings *held;                /* the settings made on it since it started */
    const struct settings *baseline;            /* those that connect_query made */
    const struct settings *options;             /* a client's parameters that went into its startup packet */
    const struct settings *baseline_statements; /* names that connect_query prepared, in hexadecimal */
    unsigned baseline_pins;                     /* what else connect_query made, and a scrub would lose */

    const struct settings
        *riders_settings; /* if `read_only`: what it holds besides, but for application_name */
    bool read_only;       /* by the pooler's doing, for riders */

    uint64_t owner;          /* the id of the last client */
    uint64_t sequence_owner; /* of the client whose lastval() it has; 0 for none */
    bool dirty;              /* only a scrub makes it fit for another client */
    bool discarded;          /* DISCARD ALL has run since this was last cleared */
    bool used_temp;
    bool unreset;              /* a session has had it, and server_reset_query may have left some of that */
    bool has_stray_statements; /* which only DEALLOCATE ALL removes */

    struct copies copies;
    const struct statement *unnamed; /* NULL if it is unknown, the pooler's own, or absent */
    uint64_t alias_version;          /* of the table that its aliases came from */
    uint32_t parses_in_flight;
    uint32_t preludes; /* how many it has run */
    bool has_probed;   /* the catalog */
};

/* While several clients' reads are on their way through one connection. */
struct ride {
    bool open;
    struct alarm watch;
    uint64_t progress_at;
    struct client *streaming_to; /* whose reply is too large to wait for */
    size_t dropped;              /* of a reply that nobody waits for */
    uint64_t started_at;         /* when it last left empty */
    uint64_t first_reply_at;     /* these two since then */
    unsigned carried;
    unsigned seats;
    unsigned depth; /* unanswered requests, those taken back included */

    bool closed;    /* to further riders */
    bool scrubbing; /* its prelude does, so only one request may follow that */
    bool stalled;   /* these three are about the first request */
    bool passing;
    bool parsed;
};

/* The statements of a server's client, as they are counted. */
struct usage {
    struct buffer runs; /* those in flight */
    struct account *last;
    struct named_account *names;
};

struct server {
    struct stream stream;
    struct seat seat;
    struct replies replies;
    struct backend backend;
    enum server_state state;
    struct server_login *login;
    struct client *client;
    struct ride ride;
    struct usage usage;
    struct hub *hub; /* that it listens for */

    const struct errand *errand; /* the pooler's own work on it */
    void *errand_context;
    struct error *errand_error; /* its first */
    uint64_t errand_started_at;

    uint32_t prelude_left; /* unconfirmed messages that prepare the backend for its client */
    uint32_t streaming;    /* the rest of a reply that is passing through */
    bool streaming_hidden;
    bool in_mid_request; /* when its client left */
    bool unflushed;      /* the server may be sitting on replies */

    bool in_session;         /* with a client in session mode, or not yet reset after one */
    unsigned reviewed_under; /* the configuration whose rules allow what its session has prepared */
    unsigned pins;           /* why its client keeps it */
    uint64_t pinned_at;
    bool pin_logged;
    struct alarm hold; /* ends the moment for which a client keeps it for lastval() */
    uint64_t hold_until;
    unsigned unasked_inserts; /* since the last question */
    unsigned open_questions;  /* inserts, less questions */
    uint64_t assigned_at;
    uint64_t logged_leak; /* when that transaction or pin began */

    unsigned cancels;    /* in flight */
    bool cancel_unknown; /* one timed out, and may yet land */
    bool released;       /* by libuv */

    bool has_seat;

    struct task task; /* takes it to another worker */
    uint32_t number;  /* in its worker's roster */
    uint64_t id;
    uint32_t pid;
    uint32_t cancel_secret;
    bool reads_committed; /* by default; known only of a replica */
    enum replication replication;
    char *host; /* the one of its entry's hosts that was dialled; NULL if it has none */
    struct endpoint endpoint;
    struct address remote;
    struct address local;
};

extern struct roster server_rosters[MAX_WORKERS];
extern struct accounts statement_accounts[MAX_WORKERS];

static inline struct pool *server_pool(const struct server *server)
{
    return server->seat.lane->pool;
}

void server_log(const struct server *server, enum log_level level, const char *format, ...) PRINTF_LIKE(3);
