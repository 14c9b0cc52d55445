/* The numbers behind the metrics, gathered without a halt. For the control thread. */
#pragma once

#include "cache/account.h"
#include "pool/meter.h"

#define UNKNOWN_FIGURE UINT64_MAX
#define WHOLE_RATIO SECONDS(1)

enum scope {
    OF_PROCESS = 1,
    OF_POOL = 2,
    OF_HOST = 4,
};

#define EACH_SERVER_USE(X)  \
    X(USE_ACTIVE, "active") \
    X(USE_PINNED, "pinned") \
    X(USE_IDLE, "idle")     \
    X(USE_OTHER, "other")

#define X(constant, ...) constant,
enum server_use {
    EACH_SERVER_USE(X) SERVER_USES
};
#undef X

/* Of the process, a meter's pools or a host; each has only some. Times are in microseconds. */
struct figures {
    enum scope scope;
    char *labels[2];

    uint64_t started_at;
    uint64_t is_ready;
    uint64_t cpu_time;
    uint64_t connected;
    uint64_t max_connected;
    uint64_t pools;
    struct cache_figures cache;

    uint64_t clients;
    uint64_t waiting;
    uint64_t longest_wait;
    uint64_t servers[SERVER_USES];
    uint64_t size;
    uint64_t size_in_force;
    uint64_t saturation;
    uint64_t leaking;
    struct lane_totals totals;
    struct tally tally;

    uint64_t is_up;
    uint64_t roles[HOST_REFUSED + 1];
    uint64_t is_drained;
    uint64_t lag;
    uint64_t lag_bytes;
    uint64_t host_connections;
};

/* The process comes first. */
struct census {
    struct figures *subjects;
    size_t count;
    const char *obstacle; /* to readiness, or NULL */
};

struct census census_take(void);
void census_free(struct census census);
