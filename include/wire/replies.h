/* What a server connection still owes: one entry for each message sent that gets a reply. It follows
 * PostgreSQL's main loop, so it knows which entry each reply belongs to and which are never answered.
 *
 * A COPY can fail before it has read anything, and then a Sync that was sent during it is answered after all.
 * Such Syncs are doubtful until a later reply shows that nothing more is coming. If a client has pipelined
 * further requests between its CopyDone and Sync, replies can be ambiguous, and then count as unexpected. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct owed {
    char request;    /* the message's type */
    bool answering;  /* some reply to it has come */
    uint8_t purpose; /* the caller's: whose it is, and what to do when it ends */
    void *subject;   /* the caller's */
};

/* Stands for all the messages of one request that involves no COPY and ends with ReadyForQuery. */
enum {
    WHOLE_REQUEST = '*'
};

static inline bool request_ends_with_ready(char request)
{
    return request == 'S' || request == 'Q' || request == 'F' || request == WHOLE_REQUEST;
}

/* All zeroes is an empty queue. */
struct replies {
    struct owed *ring;
    uint32_t capacity; /* a power of two */
    uint32_t head;
    uint32_t count;
    uint32_t last_syncs;     /* how many of the latest entries are Syncs, or were */
    uint32_t doubtful_syncs; /* sent during a COPY IN that failed, so perhaps ignored and perhaps answered */
    bool skipping;           /* the server discards everything up to a Sync */
    char skipped_in_doubt;   /* the first request taken as skipped behind such a Sync, until that is proven */
    bool copying_in;
    bool batch_open; /* extended-protocol messages have been sent, and nothing that ends their transaction */
    char status;     /* of the last ReadyForQuery */
};

enum reply_match {
    REPLY_UNASKED,    /* a notice, notification or ParameterStatus, or an error while nothing is owed */
    REPLY_PARTIAL,    /* more will follow for this entry */
    REPLY_FINAL,      /* the entry has ended, by success or by an error, and has left the queue */
    REPLY_DOUBTFUL,   /* the ReadyForQuery of a doubtful Sync */
    REPLY_UNEXPECTED, /* the connection is out of step */
};

/* Records a message of any type. Flush and CopyData leave no entry. */
void replies_sent(struct replies *replies, char request, uint8_t purpose, void *subject);
/* Accounts for one reply. `entry` gets the entry it belongs to, if it is partial or final. */
enum reply_match replies_received(struct replies *replies, char reply, struct owed *entry);
/* Removes one entry that the server discards after an error. Call until false after every final reply
 * and after sending while `skipping`. */
bool replies_take_skipped(struct replies *replies, struct owed *entry);
/* Removes the first entry, whatever it is: for a connection that is closing. */
bool replies_take(struct replies *replies, struct owed *entry);
/* The server is in COPY IN, and its end has not been sent. */
bool replies_await_copy_data(const struct replies *replies);
void replies_free(struct replies *replies);

static inline struct owed *replies_at(const struct replies *replies, uint32_t index)
{
    return &replies->ring[(replies->head + index) & (replies->capacity - 1)];
}

/* Nothing is owed, and the server is not in the middle of a batch. */
static inline bool replies_settled(const struct replies *replies)
{
    return replies->count == 0 && !replies->batch_open && !replies->skipping;
}
