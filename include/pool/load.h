/* What a pool has been doing, as the control thread samples it for sizing and advice. Free of I/O. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct load_counts {
    uint64_t transactions;
    uint64_t transaction_time; /* includes the wait for a connection */
    uint64_t assignments;
    uint64_t wait_time;
    uint64_t rides;  /* assignments that went behind another request on its connection */
    uint64_t writes; /* those that no size would have let share it: writes and transaction blocks */
};

/* What keeps a pool from serving one more client. */
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_SIZE,
    OBSTACLE_SHARED_LIMIT,
    OBSTACLE_FAILED_LOGIN,
    OBSTACLES,
};

/* What the server has said about the pool's backends that were at work, summed over some looks. */
struct activity {
    int looks;
    int backends; /* that the pooler had given work; the rest are among them */
    int running;  /* or waiting for a core */
    int locked;
    int on_disk;
};

static inline void activity_add(struct activity *sum, const struct activity *more)
{
    sum->looks += more->looks;
    sum->backends += more->backends;
    sum->running += more->running;
    sum->locked += more->locked;
    sum->on_disk += more->on_disk;
}

struct load_sample {
    uint64_t elapsed;
    struct load_counts counts; /* these two during that time; the rest is as of its end */
    struct activity activity;
    int waiting;
    int open;
    int opening;
    int busy; /* without the pinned */
    int pinned;
    int idle_in_transaction; /* of the busy; these two are counted only while clients wait */
    int idle_in_session;
    enum obstacle obstacle;
    bool is_disturbed; /* by a pause, an outage or a takeover, so that its size is not the issue */
};

/* Adds `more` times the sign. */
static inline void load_counts_add(struct load_counts *sum, const struct load_counts *more, int sign)
{
    sum->transactions += more->transactions * (uint64_t)sign;
    sum->transaction_time += more->transaction_time * (uint64_t)sign;
    sum->assignments += more->assignments * (uint64_t)sign;
    sum->wait_time += more->wait_time * (uint64_t)sign;
    sum->rides += more->rides * (uint64_t)sign;
    sum->writes += more->writes * (uint64_t)sign;
}

static inline bool load_mostly_rides(const struct load_counts *counts)
{
    return 2 * counts->rides > counts->assignments;
}

/* The share of their response time that clients spent in the queue. */
static inline double load_wait_share(const struct load_counts *counts)
{
    return counts->transaction_time > 0 ? (double)counts->wait_time / (double)counts->transaction_time : 0;
}
