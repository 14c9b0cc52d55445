/* One seeded run of the pooler, from its start to its stop. */
#pragma once

#include "config/config.h"
#include "ledger.h"
#include "pool/sharing.h"

enum trouble {
    STALLS = 1 << 0,
    LARGE_REPLIES = 1 << 1,
    SLOW_READERS = 1 << 2,
    CANCELS = 1 << 3,
    DISCONNECTS = 1 << 4,
    KILLS = 1 << 5,
    HIDDEN_WRITES = 1 << 6,
    ERRORS = 1 << 7,
    PAUSES = 1 << 8,
    RECONNECTS = 1 << 9,
    EVERY_TROUBLE = (1 << 10) - 1,
};

struct plan {
    char database[8];
    unsigned pool_size;
    unsigned clients;
    unsigned requests;
    unsigned troubles;
    unsigned non_reads;      /* one request in this many is a write, a transaction or a SET */
    bool mixed_settings;     /* among the clients */
    bool lone_writer;        /* so the riders never run out by all waiting to write */
    uint64_t patience;       /* for a request that does not itself stall */
    unsigned most_overtaken; /* by later requests; 0 = no limit */
};

struct tally {
    uint64_t requests;
    uint64_t events[SHARING_EVENTS];
    uint64_t sightings[SIGHTINGS];
};

/* Adds to the tally. The pooler's state is global, so a process can run only one schedule; a violation ends
 * it. */
void schedule_run(const struct config *config, uint64_t seed, bool traces, struct tally *tally);
