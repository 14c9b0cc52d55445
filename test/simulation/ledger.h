/* What the clients asked for and what the backends did about it. A request's tag is its index here. It
 * travels in the statement's text or parameter, and tells a backend how to behave. */
#pragma once

#include "world.h"

enum {
    MAX_CLIENTS = 32,
    MAX_REQUESTS = 2048,
    VALUE_SIZE = 16,
};

enum fate {
    FATE_PLAIN,
    FATE_STALLS,       /* on a lock, until `stalls_until` */
    FATE_LARGE,        /* in its reply */
    FATE_FAILS,        /* with a division by zero */
    FATE_HIDDEN_WRITE, /* though its text is a read's */
    FATE_MISBOUND,     /* so the error names its prepared statement */
};

enum promise {
    PROMISED_NOTHING, /* its client never heard the outcome */
    PROMISED_DONE,
    PROMISED_UNDONE,
};

struct entry {
    unsigned client; /* these from the client */
    enum fate fate;
    bool is_update;
    unsigned rows;
    unsigned padding; /* of each row */
    uint64_t stalls_until;
    unsigned commits_before;
    char work_mem[VALUE_SIZE];
    enum promise promise;

    unsigned runs; /* these from the backends */
    unsigned writable_runs;
    unsigned commits;
    bool last_run_was_read_only;
};

/* The start of a row's only column. */
struct row {
    unsigned tag;
    unsigned index;
    unsigned commits_seen;
    unsigned own_write_seen; /* the tag of its client's latest committed write */
    bool read_only;
};

/* Things that have to happen in some schedule, or the invariants would hold for want of a test. */
#define EACH_SIGHTING(X)                                      \
    X(SAW_RERUN, "requests that ran twice")                   \
    X(SAW_CANCEL, "cancels that took effect")                 \
    X(SAW_RIDE_CANCELED, "riders that a cancel stopped")      \
    X(SAW_RIDER_TERMINATED, "riders that got their 57P01")    \
    X(SAW_HIDDEN_WRITE, "refused writes that then committed") \
    X(SAW_PAUSE, "completed pauses")

enum sighting {
#define X(constant, text) constant,
    EACH_SIGHTING(X)
#undef X
    SIGHTINGS,
};

extern struct ledger {
    struct entry entries[MAX_REQUESTS]; /* tag 0 is for statements that carry none */
    unsigned last_tag;
    unsigned commits;
    unsigned latest_write[MAX_CLIENTS];
    unsigned lost_backends;
    unsigned lost_clients;
    uint64_t sightings[SIGHTINGS];
} ledger;

static inline bool entry_writes(const struct entry *entry)
{
    return entry->is_update || entry->fate == FATE_HIDDEN_WRITE;
}

unsigned ledger_add(struct entry entry);
void ledger_note_run(unsigned tag, bool read_only, const char *work_mem);
void ledger_note_commit(unsigned tag);
void ledger_note_lost_client(unsigned client);
void ledger_check_row(unsigned tag, unsigned index, const struct row *row);
/* Once all is quiet: each write's outcome is what its client was told. */
void ledger_audit(void);
