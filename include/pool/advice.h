/* SHOW ADVICE: what the samples of a pool say about its size, in plain words. Free of I/O. */
#pragma once

#include "pool/sizer.h"
#include "util/buffer.h"

/* X(constant, name), the most pressing first. */
#define EACH_FINDING(X)                                 \
    X(FINDING_CAN_EXCEED, "can exceed the server")      \
    X(FINDING_REFUSED, "cannot connect")                \
    X(FINDING_IDLE_TRANSACTIONS, "idle transactions")   \
    X(FINDING_PINS, "pinned connections")               \
    X(FINDING_IDLE_SESSIONS, "idle sessions")           \
    X(FINDING_SHARED_LIMIT, "shared limit")             \
    X(FINDING_SERVER_BOUND, "server is the bottleneck") \
    X(FINDING_TOO_SMALL, "too small")                   \
    X(FINDING_TOO_LARGE, "too large")                   \
    X(FINDING_RIGHT, "right size")                      \
    X(FINDING_FITS, "fits the server")                  \
    X(FINDING_UNKNOWN_SERVER, "not connected yet")      \
    X(FINDING_QUIET, "not enough traffic")

enum finding {
#define X(constant, name) constant,
    EACH_FINDING(X)
#undef X
};

/* Sums over the samples of a period. */
struct load_tally {
    uint64_t elapsed;
    struct load_counts counts;
    struct activity activity;
    long long samples;
    long long busy;
    long long queued[OBSTACLES]; /* samples in which clients waited; the rest is summed over those */
    long long waiting;
    long long held;
    long long pinned;
    long long idle_in_transaction;
    long long idle_in_session;
};

/* All zeroes is an empty one. Each pair holds the last full period and the present one. */
struct load_record {
    struct load_tally tallies[2];
    struct peak {
        uint64_t elapsed;
        int open;
    } peaks[2];
    uint64_t queued_for; /* without a break, until now */
};

/* Peaks are remembered for sixty periods. */
void load_record_add(struct load_record *record, const struct load_sample *sample, uint64_t period);

struct advised_pool {
    const struct load_record *record;
    const struct sizer *sizer; /* NULL for a fixed size */
    int size;                  /* as configured; 0 for no limit */
    const char *size_setting;
    const char *shared_limit; /* the setting, if it has one */
    const char *failure;      /* why logins fail, or NULL */
    bool is_in_session_mode;
};

struct advised_server {
    int pools;
    long long demand;    /* negative for no limit */
    int max_connections; /* 0 if it is not known */
    int reserved;
};

struct advice {
    enum finding finding;
    const char *setting; /* to change, or NULL */
    struct buffer text;  /* the caller frees it */
};

struct advice advise_on_pool(const struct advised_pool *pool);
struct advice advise_on_server(const struct advised_server *server);
const char *finding_name(enum finding finding);
