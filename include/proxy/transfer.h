/* Moving connections to another process. A client, a server or a client with its server is offered, accepted
 * and released. Until the release the old process owns it and the new one leaves it alone, so a failure on
 * the way loses nothing. */
#pragma once

#include "pool/pool.h"
#include "wire/reader.h"

/* Of the whole exchange between two processes. Count it up with any change to a message, a passport, or the
 * values of an enum in one, and keep reading what the last release wrote. */
#define TRANSFER_VERSION 1

enum {
    MAX_LETTER_FDS = 2
};

/* A message between the processes. It owns its descriptors; one that the receiver had no room for is -1. */
struct letter {
    struct task task;
    char type;
    uint64_t token; /* names a transfer */
    struct buffer body;
    unsigned fd_count;
    int fds[MAX_LETTER_FDS];
};

enum {
    LETTER_OFFER = 'O', /* from the old process; it has a passport */
    LETTER_ACCEPT = 'A',
    LETTER_DECLINE = 'D',
    LETTER_RELEASE = 'R', /* with the notifications that only the old process has had */
    LETTER_WITHDRAW = 'W',
};

struct letter *letter_new(char type, uint64_t token);
void letter_free(struct letter *letter);
/* Adds a copy of the descriptor. False if there is no room for one. */
bool letter_enclose(struct letter *letter, int fd);
/* Whether it has so many descriptors, and all have arrived. */
bool letter_has_fds(const struct letter *letter, unsigned count);
/* The caller owns it from now on. */
int letter_take_fd(struct letter *letter, unsigned index);

/* All of these are for the control thread, and so are the callbacks, which take over the letter. */

/* In the old process. Ending takes back whatever has not been released. */
void departures_begin(void (*send)(struct letter *letter));
void departures_take(struct letter *letter);
void departures_end(void);
/* Nothing is on offer, and `send` has had every letter. */
bool departures_are_settled(void);

/* What becomes of the clients that cannot move. */
enum eviction {
    EVICT_NONE,
    EVICT_IDLE, /* they are closed between two transactions */
    EVICT_ALL,
};

void departures_evict(enum eviction which);

/* In the new one. `cancel` gets a socket on which a cancel request with an unknown key is coming. */
void arrivals_begin(void (*send)(struct letter *letter), void (*cancel)(int fd));
void arrivals_take(struct letter *letter);
void arrivals_end(void);
/* Serves the other end of such a socket. */
void proxy_take_cancel(int fd);

/* What has to be the same in both processes for keys and statements to stay valid. */
void transfer_put_constants(struct buffer *out);
void transfer_adopt_constants(struct reader *in);

void transfer_put_pool_name(struct buffer *out, const struct pool *pool);
/* The part of what transfer_put_pool wrote that is the name. */
struct bytes transfer_pool_name(struct bytes written);
/* With a hold that the caller must drop. NULL if this process has no such database. */
struct pool *transfer_find_named_pool(struct reader *in);

/* A pool's name, and what it needs to log in to its server. */
void transfer_put_pool(struct buffer *out, struct pool *pool);
/* Like transfer_find_named_pool, and the pool learns the rest. */
struct pool *transfer_find_pool(struct reader *in);
