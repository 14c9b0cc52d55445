/* Counters. Each worker has its own for each pool; the control thread sums them. */
#pragma once

#include <stdint.h>

/* X(constant, total's column, average's column, divisor of the average), in the order of SHOW STATS. */
#define EACH_STAT(X)                                                                      \
    X(STAT_ASSIGNMENTS, "server_assignment_count", "server_assignment_count", PER_SECOND) \
    X(STAT_TRANSACTIONS, "xact_count", "xact_count", PER_SECOND)                          \
    X(STAT_QUERIES, "query_count", "query_count", PER_SECOND)                             \
    X(STAT_RECEIVED, "received", "recv", PER_SECOND)                                      \
    X(STAT_SENT, "sent", "sent", PER_SECOND)                                              \
    X(STAT_TRANSACTION_TIME, "xact_time", "xact_time", STAT_TRANSACTIONS)                 \
    X(STAT_QUERY_TIME, "query_time", "query_time", STAT_QUERIES)                          \
    X(STAT_WAIT_TIME, "wait_time", "wait_time", STAT_ASSIGNMENTS)                         \
    X(STAT_CLIENT_PARSES, "client_parse_count", "client_parse_count", PER_SECOND)         \
    X(STAT_SERVER_PARSES, "server_parse_count", "server_parse_count", PER_SECOND)         \
    X(STAT_BINDS, "bind_count", "bind_count", PER_SECOND)

enum stat_kind {
#define X(constant, ...) constant,
    EACH_STAT(X)
#undef X
    STAT_COUNT,
    PER_SECOND = STAT_COUNT,
};

struct stats {
    uint64_t of[STAT_COUNT];
};

/* The totals at some moment. */
struct stats_mark {
    struct stats totals;
    uint64_t time;
};

void stats_add(struct stats *sum, const struct stats *more);
struct stats stats_average(const struct stats_mark *since, const struct stats *totals, uint64_t now);
