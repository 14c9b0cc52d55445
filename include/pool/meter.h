/* The counters and histograms behind the metrics. They live in meters, which outlast pools and are limited in
 * number; past the limit, pools share one. Without http_listen there are none, and counting does nothing. */
#pragma once

#include "pool/pool.h"

/* X(constant, the metric's name, its help) */
#define EACH_COUNTER(X)                                                                                  \
    X(COUNT_SCRUBS, "scrubs_total", "Times that a server connection was cleared of a client's state.")   \
    X(COUNT_LEAKS, "leaks_total", "Clients found holding a connection past leak_detection_threshold.")   \
    X(COUNT_QUEUE_REFUSALS, "queue_refusals_total",                                                      \
      "Requests that were refused as max_wait_queue was reached.")                                       \
    X(COUNT_CACHE_HITS, "cache_hits_total", "Reads answered from the cache within their TTL.")           \
    X(COUNT_CACHE_STALE_HITS, "cache_stale_hits_total",                                                  \
      "Reads answered from it while a new result was fetched.")                                          \
    X(COUNT_CACHE_SHARED_HITS, "cache_shared_hits_total", "Reads answered by another client's fetch.")   \
    X(COUNT_CACHE_MISSES, "cache_misses_total", "Reads that asked for the cache and went to a server.")  \
    X(COUNT_CACHE_UNCACHEABLE, "cache_uncacheable_total",                                                \
      "Requests that asked for it and can never be cached.")                                             \
    X(COUNT_SERVER_ERRORS, "server_errors_total", "Errors of the server's that were passed to clients.") \
    X(COUNT_SERVER_LOGINS, "server_logins_total", "Server connections that were opened.")                \
    X(COUNT_SERVER_LOGIN_FAILURES, "server_login_failures_total",                                        \
      "Failed attempts to open a server connection.")

#define EACH_TIMING(X)                                                                  \
    X(TIMING_WAIT, "wait_seconds", "Time that clients waited for a server connection.") \
    X(TIMING_QUERY, "query_seconds", "Time from a query to the end of its answer.")     \
    X(TIMING_TRANSACTION, "transaction_seconds", "Time from a transaction's start to its end.")

/* X(constant, the setting) */
#define EACH_TIMEOUT(X)                                     \
    X(TIMEOUT_QUERY_WAIT, "query_wait_timeout")             \
    X(TIMEOUT_QUERY, "query_timeout")                       \
    X(TIMEOUT_IDLE_TRANSACTION, "idle_transaction_timeout") \
    X(TIMEOUT_TRANSACTION, "transaction_timeout")           \
    X(TIMEOUT_PIN_IDLE, "pin_idle_timeout")                 \
    X(TIMEOUT_CLIENT_IDLE, "client_idle_timeout")           \
    X(TIMEOUT_CLIENT_LOGIN, "client_login_timeout")         \
    X(TIMEOUT_SERVER_CONNECT, "server_connect_timeout")

/* X(constant, label, SQLSTATEs or their classes). The first row that fits an error is its cause. */
#define EACH_CAUSE(X)                                                \
    X(CAUSE_AUTHENTICATION, "authentication", "28")                  \
    X(CAUSE_UNKNOWN_DATABASE, "unknown_database", "3D")              \
    X(CAUSE_OVERLOAD, "overload", "53")                              \
    X(CAUSE_PROTOCOL, "protocol", "08P01", "0A", "54")               \
    X(CAUSE_SERVER_UNAVAILABLE, "server_unavailable", "08", "57P03") \
    X(CAUSE_IDLE, "idle_too_long", "25P03", "57P05")                 \
    X(CAUSE_CANCELED, "canceled", "57014", "25P04")                  \
    X(CAUSE_RULE, "rejected_by_rule", "42501")                       \
    X(CAUSE_OPERATOR, "operator", "57P01", "55000")                  \
    X(CAUSE_CONFIGURATION, "configuration", "F0")                    \
    X(CAUSE_OTHER, "other", "")

#define X(constant, ...) constant,
enum counter {
    EACH_COUNTER(X) COUNTERS
};
enum timing {
    EACH_TIMING(X) TIMINGS
};
enum timeout {
    EACH_TIMEOUT(X) TIMEOUTS
};
enum cause {
    EACH_CAUSE(X) CAUSES
};
#undef X

enum {
    BUCKET_BOUNDS = 16
};

/* Inclusive, in microseconds. */
static const int32_t bucket_bounds[BUCKET_BOUNDS] = {
    100,   250,    500,    1000,   2500,    5000,    10000,    25000,
    50000, 100000, 250000, 500000, 1000000, 2500000, 10000000, 60000000,
};

struct histogram {
    uint64_t sum;
    uint64_t buckets[BUCKET_BOUNDS + 1]; /* each duration is in one */
};

/* Nothing but counters, so that two can be added word by word. */
struct tally {
    struct histogram timings[TIMINGS];
    uint64_t counts[COUNTERS];
    uint64_t timeouts[TIMEOUTS];
    uint64_t errors[CAUSES];
};

/* What lanes count anyway, for the console. */
struct lane_totals {
    struct stats stats;
    uint64_t rides;
    uint64_t taken_back;
};

struct meter {
    UT_hash_handle hh;
    size_t number; /* in order of creation */
    /* The labels, in valid UTF-8 and in one block. Pools whose names come to the same share the meter. */
    char *database;
    char *user;
    struct lane_totals past; /* the control thread's: of pools that are gone */
    struct {
        _Alignas(64) struct tally tally;
    } threads[]; /* each worker's own, and the control thread's */
};

/* For what happens outside any pool, or in one that only unauthenticated logins have used. It is the first
 * of the meters, which grow under the registry's lock and are never freed. */
extern struct meter *process_meter;

/* For the control thread, before there are pools. */
void meters_start(void);
/* Gives the pool a meter for good, unless it has one. The caller holds the registry's lock. */
void meter_attach(struct pool *pool);
/* Before the pool is freed. */
void meter_detach(const struct pool *pool);

void lane_totals_add(struct lane_totals *sum, const struct lane *lane);
void tally_add(struct tally *sum, const struct tally *more);
enum cause cause_of(const char *sqlstate);

static inline void histogram_note(struct histogram *histogram, uint64_t duration)
{
    /* Without a branch, which the processor would often guess wrong. */
    int32_t capped = duration < INT32_MAX ? (int32_t)duration : INT32_MAX, bucket = 0;
    for (int i = 0; i < BUCKET_BOUNDS; i++)
        bucket += capped > bucket_bounds[i];
    histogram->buckets[bucket]++;
    histogram->sum += duration;
}

/* The rest is for the lane's worker. */

/* For the console's counters too. */
static inline void lane_time(struct lane *lane, enum timing timing, uint64_t duration)
{
    static const enum stat_kind kinds[TIMINGS][2] = {
        [TIMING_WAIT] = {STAT_ASSIGNMENTS, STAT_WAIT_TIME},
        [TIMING_QUERY] = {STAT_QUERIES, STAT_QUERY_TIME},
        [TIMING_TRANSACTION] = {STAT_TRANSACTIONS, STAT_TRANSACTION_TIME},
    };
    lane->stats.of[kinds[timing][0]]++;
    lane->stats.of[kinds[timing][1]] += duration;
    struct meter *meter = lane->pool->meter;
    if (meter != NULL)
        histogram_note(&meter->threads[lane->worker].tally.timings[timing], duration);
}

/* In these, the lane is NULL for a client that has no pool. */

void meter_count(const struct lane *lane, enum counter counter);
void meter_timeout(const struct lane *lane, enum timeout timeout);
/* For one that the pooler gives a client. */
void meter_error(const struct lane *lane, const struct error *error);
