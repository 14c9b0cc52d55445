/* What a client needs from the first byte of a transaction to its end. */
#pragma once

#include "connection.h"
#include "session/readback.h"
#include "wire/reader.h"

/* A longer request is sent without knowing all of it. */
enum {
    MAX_EXAMINED_MESSAGES = 15
};

/* The first request in a client's input: a Query, or messages up to a Sync. */
struct request {
    uint32_t size;    /* 0 unless all of it is there */
    uint32_t effects; /* of its statements, as in struct exchange */
    uint32_t expected;
    uint32_t history; /* the slot of the last of them */
    uint64_t history_key;
    uint64_t verified_at; /* of the catalog that judged them */
    uint64_t examined_at;
    const struct prepared *prepared; /* that it binds */
    uint32_t after_begin;            /* `expected`, less a BEGIN that it starts with */
    uint8_t begin_modes;
    uint8_t statements;
    bool begins;
    bool has_portal; /* a named one, or rows that it leaves for later */
    bool is_single;  /* it runs one statement, and needs and leaves nothing but the unnamed one */
    bool prepares;
    bool has_comment;                      /* in some statement, so perhaps a hint */
    char types[MAX_EXAMINED_MESSAGES + 1]; /* of its messages, as a string */
    bool has_shape; /* its first message is a Query or Parse with this shape, and is still unsent */
    struct sql_shape shape;
};

enum pending_begin {
    BEGIN_NONE,
    BEGIN_DEFERRED, /* answered, and not yet sent */
    BEGIN_ABORTED,  /* and then the pooler failed a request */
};

/* The messages up to a Sync or a Query, which fail together. */
struct batch {
    uint32_t number;
    enum {
        BATCH_EMPTY,
        BATCH_OPEN,
        BATCH_BOUND, /* open, with a Bind among its messages */
    } state;
    bool may_end; /* its transaction */
};

/* routing/route.c */
struct route {
    struct list link;     /* in its worker's waiting room */
    struct pool *loaded;  /* whose load it counts in */
    uint64_t fresh_as_of; /* what a replica has to be, for its level of consistency */
    uint64_t covers;      /* the input that had come by then */
    uint64_t deadline;    /* of the wait; 0 if none has begun for this request */
    uint64_t patience;
    uint8_t consistency;
    uint8_t named_host;
    bool is_counted; /* as a hit of its rule */
};

/* routing/retry.c */
struct retry {
    struct error *loss; /* of its server, while the host is being asked */
    uint64_t lost_at;
    bool is_tentative;
    bool is_inside;    /* its request came after the transaction's BEGIN was answered */
    bool is_rooted;    /* its transaction cannot leave its replica any more */
    bool has_snapshot; /* that lasts for the whole transaction */
    bool is_examined;  /* the request that is being sent */
    bool may_have_run; /* on a primary, so it must not write now */
};

/* caching/ */
struct caching {
    struct cache_result *fetch;   /* that its request is to fill */
    struct cache_result *awaited; /* another's */
    struct buffer reply;          /* to the fetch, so far */
    uint64_t as_of;               /* of the fetch's server, when it was sent */
    struct writes *writes;        /* NULL while it has none */
    uint64_t judged_as_of;        /* of the oldest catalog that has judged its statements; 0 if none has */
    uint8_t waits;
    bool is_unfit; /* the fetch's server is */
    bool is_in_background;
    bool is_in_block; /* its latest statement */
    bool may_end_block;
};

/* listening/subscriptions.c */
struct channel_use {
    bool are_lent;       /* to its server, which listens to them */
    bool await_hub;      /* to put them in force */
    bool ready_withheld; /* until then */
};

/* statements/ */
struct statement_use {
    const struct statement *unnamed; /* parsed in this batch, perhaps not yet confirmed */
    uint32_t unnamed_changes;        /* in flight */
    bool unnamed_is_oversized;       /* so only this server has it */
    bool has_undescribed;            /* statements made by SQL's PREPARE */
    bool has_reset;
    bool borrows_rows; /* it parses an EXECUTE or FETCH, whose rows depend on the client's other objects */
    uint64_t private_context;
    struct commands *bound_commands; /* portals that run them */
    enum {
        SEQUENCE_UNUSED,
        SEQUENCE_ADVANCED,
        SEQUENCE_READ
    } sequence; /* the latest */
};

struct exchange {
    struct client *client;
    struct request request;
    enum pending_begin begin;
    uint8_t begin_modes;
    struct alarm begin_timer;
    struct alarm grace; /* for a client that has left */

    /* Getting a server */
    struct waiter waiter;
    struct server *ride;
    uint8_t attempts; /* that failed through no fault of its own */
    uint8_t stalls;   /* that it was taken back from */
    bool wait_noticed;
    struct error *rejection; /* by a rule */

    /* Sending */
    struct batch batch;
    uint32_t retained;  /* input that has been sent, but is kept until the prelude is confirmed */
    uint32_t streaming; /* the rest of a message that is passing through */
    bool held_back;     /* nothing more is sent until the prelude is confirmed */
    bool barrier;       /* nothing more is sent until all replies are in */
    bool resuming;      /* the pooler has done something for the next message, which is still unsent */
    bool help_failed;   /* and that failed, so the message fails too */
    const struct error *refusal; /* or it showed that the message has to fail with this */
    bool cancel_sent;            /* to its server */
    size_t unanswered_text;      /* of statements, read or kept since the server last owed nothing */

    /* What has come of it */
    uint32_t effects;  /* what its statements may have done */
    uint32_t expected; /* and what they do as far as is known, which is enough to tune by */
    bool undone;       /* an error or a rollback may have undone something */
    bool has_read;     /* by a statement that does nothing else */
    bool aborted;      /* as of the last reply */
    uint64_t reply_size;
    struct readback readback;

    uint64_t started_at;
    uint64_t query_started_at; /* 0 while no query waits or runs */
    uint64_t linked_at;
    uint64_t ready_at; /* of the last ReadyForQuery */

    struct statement_use statements;
    struct channel_use channels;
    struct route route;
    struct retry retry;
    struct caching caching;
};

/* Returns the one in progress, if there is one. */
struct exchange *exchange_begin(struct client *client);
void exchange_end(struct client *client);
/* Ends the exchange of a client whose transaction is over. */
void client_become_idle(struct client *client);
/* Drops the retained input, unless it may still have to be sent again. */
void exchange_release_input(struct client *client);
/* Forgets what was sent, so that the retained input can go to another server. */
void exchange_rewind(struct exchange *exchange);

static inline struct client *waiting_client(const struct waiter *waiter)
{
    return CONTAINER_OF(waiter, struct exchange, waiter)->client;
}

static inline struct bytes client_unsent(const struct client *client)
{
    return bytes_after(stream_input(&client->stream), client->exchange ? client->exchange->retained : 0);
}

/* What a Bind of this name would run, or NULL. */
const struct statement *client_statement(const struct client *client, const char *name);
/* The statement that a Query or Parse has or a Bind names, as far as it has come; otherwise empty. */
struct bytes message_statement(const struct client *client, const struct message *message);

/* What the client has been told of its transaction, while no server has one for it. */
static inline char client_local_status(const struct client *client)
{
    enum pending_begin begin = client->exchange ? client->exchange->begin : BEGIN_NONE;
    return begin == BEGIN_NONE ? 'I' : begin == BEGIN_DEFERRED ? 'T' : 'E';
}

/* Sends ReadyForQuery, after the notifications that were waiting for it, and keeps the statistics. */
void client_ready(struct client *client, char status);
