/* The rules by which several clients ride one server connection: which statements have earned it, when a
 * connection counts as stalled, and how many riders may be taken back. Free of I/O; time is an argument. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    MAX_RIDERS = 64,
    POOL_PER_EXPRESS_RIDE = 8,
    MAX_RIDER_REQUEST = 32 * 1024,
    MAX_RIDER_REPLY = 32 * 1024,
};

/* X(constant, outcome, reason), in the order of SHOW SHARING. Each request that takes a server from the
 * pool counts once under "shared" or "alone", and again if it is taken back. */
#define EACH_SHARING_EVENT(X)                                              \
    X(SHARED_FIRST, "shared", "first on its connection")                   \
    X(SHARED_BEHIND, "shared", "behind another request")                   \
    X(ALONE_NOT_NEEDED, "alone", "a connection was free")                  \
    X(ALONE_TURNED_OFF, "alone", "sharing is off or in session mode")      \
    X(ALONE_IN_TRANSACTION, "alone", "transaction block")                  \
    X(ALONE_NOT_ONE_REQUEST, "alone", "not one small, complete request")   \
    X(ALONE_PREPARES, "alone", "prepares a statement")                     \
    X(ALONE_NOT_A_READ, "alone", "not a read")                             \
    X(ALONE_UNPROVEN, "alone", "not yet proven by the catalog")            \
    X(ALONE_NO_STANDING, "alone", "not known to be short")                 \
    X(ALONE_OWN_BACKEND, "alone", "needs a backend of its own")            \
    X(ALONE_TAKEN_BACK, "alone", "was taken back")                         \
    X(TAKEN_BACK_STALL, "taken back", "the first request stalled")         \
    X(TAKEN_BACK_LARGE, "taken back", "a reply was large")                 \
    X(TAKEN_BACK_WRITE, "taken back", "the server refused a write")        \
    X(TAKEN_BACK_ERROR, "taken back", "an error named a shared statement") \
    X(TAKEN_BACK_REPLICA, "taken back", "a replica refused it")            \
    X(TAKEN_BACK_LOST, "taken back", "the connection was lost")

enum sharing_event {
#define X(constant, ...) constant,
    EACH_SHARING_EVENT(X)
#undef X
    SHARING_EVENTS,
};

/* What one statement's runs have shown. All zeroes is a statement that has not run. */
struct standing {
    int16_t credit;
    uint8_t strikes;
};

void standing_reward(struct standing *standing);
/* It was slow, or its reply was large. */
void standing_revoke(struct standing *standing);
/* Lifts any penalty. A good standing stays. */
void standing_forgive(struct standing *standing);
bool standing_is_good(const struct standing *standing);

/* One lane's state. All zeroes is a lane that has not shared yet. */
struct sharing {
    uint64_t events[SHARING_EVENTS];

    unsigned followers;     /* requests that are behind another, and would otherwise be waiting */
    uint64_t crowded_at;    /* when clients last had to wait */
    uint64_t usual_wait;    /* for the next reply on a connection; a moving average */
    uint64_t shortest_wait; /* ever, which is about the round trip */
    uint64_t turn_at;       /* when a waiter last got a connection */
    uint64_t turns_until;   /* how many did lately, as a debt in time */
    struct server *express; /* the proxy's */
    uint64_t work_time;     /* that servers have lately spent on this many riders: */
    uint64_t work_requests;
    uint64_t spent_until; /* the budget for taking riders back, as a debt in time */
};

/* No reply, however slow, comes sooner than the round trip. */
void sharing_note_distance(struct sharing *sharing, uint64_t wait);
/* Records how long the server took over a reply that was not held up. */
void sharing_note_wait(struct sharing *sharing, uint64_t wait);
/* A statement that takes longer than this on its own is not short. */
uint64_t sharing_short_limit(const struct sharing *sharing);
/* A connection that is silent this long has stalled. */
uint64_t sharing_stall_limit(const struct sharing *sharing);
/* Records the time from a ride's first reply to its last, and the number of requests behind the first. Unlike
 * the time since they were sent, that leaves out the network and the wait for a core. */
void sharing_note_batch(struct sharing *sharing, uint64_t took, unsigned requests);
/* How many of the `waiting` requests one connection is to take. */
unsigned sharing_depth(const struct sharing *sharing, unsigned waiting, bool others_are_idle);
/* Whether that many riders may be sent again, and if so charges for them. */
bool sharing_afford(struct sharing *sharing, unsigned riders, uint64_t now);
void sharing_note_ride(struct sharing *sharing);

/* When slow requests fill a pool, a read would wait for one of them to end. So one ride then stays open, an
 * express ride, for as long as reads keep coming and the other connections turn over, if slowly. */
void sharing_note_turn(struct sharing *sharing, uint64_t now);
bool sharing_wants_express(const struct sharing *sharing, uint64_t waited, uint64_t now);
bool sharing_keeps_express(const struct sharing *sharing, uint64_t unused_for, uint64_t now);
