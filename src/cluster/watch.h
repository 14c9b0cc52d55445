/* Watching clusters. All of it runs on the monitor's thread. */
#pragma once

#include "allotment.h"
#include "shared.h"

struct member {
    struct probe probe;
    struct watch *watch;
    struct host *host;
    struct follower follower;
    struct allotment allotment;
    enum host_role role; /* these three as last logged */
    enum objection objection;
    bool is_astray;
};

struct watch {
    struct shared *shared;
    struct list link;
    struct orders orders;
    size_t count;
    struct member *members;
    struct member *primary;
    struct lineage lineage;
    struct history history; /* of `sampled` */
    const struct member *sampled;
    uint64_t sampled_system;
    uint64_t sampled_since;
    uint64_t began_at;

    uint64_t hurried_at;  /* a sample from after then is wanted */
    uint64_t hurry_clock; /* runs ahead by a pause for each sample that was hurried */
    bool wants_flush;

    int timer; /* libuv's timers know only milliseconds */
    uv_poll_t timer_poll;
    uint64_t timer_at;
};

static inline struct shared_host *shared_host_of(const struct member *member)
{
    return &member->watch->shared->hosts[member - member->watch->members];
}

/* Starts watching if need be, and takes up new orders and requests. */
void watch_wake(struct shared *shared);
void watch_end(struct shared *shared);
/* Closes every connection. */
void watches_hang_up(void);

/* The steps of a review. Those that return a time have to be called again by then. */

/* In judgement.c: gives the members their roles, and logs what has changed. */
uint64_t watch_judge(struct watch *watch, uint64_t now);
/* In publication.c. */
void watch_publish(struct watch *watch, uint64_t now);
/* In schedule.c: asks what is due. */
uint64_t watch_ask(struct watch *watch, uint64_t now);
