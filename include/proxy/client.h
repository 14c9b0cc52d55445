/* A client's connection. Only its worker touches it, or the control thread while the workers are halted. */
#pragma once

#include "net/address.h"
#include "net/stream.h"
#include "pool/pool.h"
#include "session/startup.h"
#include "session/statement.h"
#include "util/roster.h"

enum {
    CANCEL_KEY_SIZE = 8
};

enum client_state {
    CLIENT_LOGIN,     /* not yet authenticated */
    CLIENT_IDLE,      /* between requests; it may be keeping a server */
    CLIENT_ROUTING,   /* its request waits to learn which host it can go to */
    CLIENT_WAITING,   /* in its pool's queue */
    CLIENT_ACTIVE,    /* its messages go to its server */
    CLIENT_RIDING,    /* its request is one of several on a server */
    CLIENT_FINISHING, /* its transaction is over, and the pooler is finding out what that left behind */
    CLIENT_TUNNEL,    /* a replication connection, whose messages pass unread */
    CLIENT_CANCELING, /* it has sent a cancel request, and waits for its socket to close */
    CLIENT_MOVING,    /* between two processes; nothing is read from it or written to it */
    CLIENT_CONSOLE,
    CLIENT_CLOSED,
};

/* Kept small: this is all that an idle client costs. */
struct client {
    struct stream stream;
    struct login *login; /* until it is greeted; a console client keeps it */
    struct user *user;   /* this and the lane from authentication on */
    struct lane *lane;
    struct exchange *exchange; /* from the first byte of a transaction to its end */
    struct server *server;

    const struct settings *startup;  /* what RESET returns to */
    const struct settings *settings; /* with everything it has set since */
    const struct settings *reported; /* the ParameterStatus values it has been told */
    const struct statement *unnamed;
    struct prepared_table *prepared;
    struct subscriptions *subscriptions;
    uint64_t sequence_server; /* the id of the server that has its lastval() */
    uint32_t sequence_writer; /* the history slot of the statement that last advanced a sequence */

    uint32_t discarding; /* the rest of a message that is being dropped */
    uint32_t number;     /* in its worker's roster */
    uint8_t state;
    uint8_t worker;
    uint8_t served_by; /* an index in its cluster */
    uint8_t mode;      /* the pool_mode at its login */
    uint64_t id;
    uint8_t cancel_key[CANCEL_KEY_SIZE]; /* all zeroes until it is greeted */
    struct client *next_by_key;          /* under the lock of the keys */
    uint64_t connected_at;
    uint64_t request_at; /* when it last sent something */
    uint64_t active_at;  /* or last finished a transaction */
    uint64_t served_at;  /* no replica that is older may serve it, but the one that did */
    struct address remote;
    struct address local;
    struct sql_dialect dialect;
    unsigned replication : 2;     /* enum replication */
    bool stays : 1;               /* the new process has declined it */
    bool counted : 1;             /* against max_client_conn */
    bool is_stand_in : 1;         /* it refreshes a cached result, and has no socket */
    bool skipping : 1;            /* the pooler has failed its request, so all up to a Sync is dropped */
    bool leaving : 1;             /* it will send nothing more */
    bool said_goodbye : 1;        /* by Terminate */
    bool cancel_pending : 1;      /* for input that no server has yet */
    bool reads_sequences : 1;     /* it has called lastval() or currval() */
    bool has_unseen_write : 1;    /* that `served_at` leaves out, as its database is eventually consistent */
    bool identity_first : 1;      /* its settings need its role's privileges */
    bool has_backend_options : 1; /* startup parameters that only a new backend can take */
    bool long_key; /* it speaks protocol 3.2; no bit-field, as a cancel reads it from any thread */
};

/* With malloc's header and its places in three tables, an idle client then stays within 512 bytes. */
_Static_assert(sizeof(struct client) <= 472, "an idle client would cost too much");

extern struct roster client_rosters[MAX_WORKERS + 1];
extern _Atomic int client_count;

/* For the log and the console. NULL while unknown. */
const char *client_database_name(const struct client *client);
const char *client_user_name(const struct client *client);
/* Also while it waits for, or uses, a server to be looked up on. */
bool client_is_authenticating(const struct client *client);
/* The one that it holds or rides on, or NULL. */
struct server *client_server(const struct client *client);
/* When the query that it is waiting for began, or 0. */
uint64_t client_query_started_at(const struct client *client);
void client_log(const struct client *client, enum log_level level, const char *format, ...) PRINTF_LIKE(3);

/* Both are safe to repeat. The memory lasts until the end of the turn. */
void client_close(struct client *client, const char *reason);
/* Sends the error as FATAL first. */
void client_fail(struct client *client, const struct error *error);
void client_fail_with(struct client *client, const char *code, const char *message);

/* Acts on whatever input it can, after anything that may have let it go on. */
void client_proceed(struct client *client);

static inline bool client_is_waiting(const struct client *client)
{
    return client->state == CLIENT_WAITING || client->state == CLIENT_ROUTING;
}
