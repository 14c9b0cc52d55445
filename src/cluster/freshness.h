/* How far a replica has followed the primary, from samples of their positions in the WAL. No I/O. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/clock.h"

/* A replica that takes longer to reach a sample is not worth waiting for. */
#define STUCK_AFTER SECONDS(1)
/* PostgreSQL's WAL writer flushes an asynchronous commit within this time, by default. */
#define TAIL_PATIENCE MILLISECONDS(200)

enum {
    MAX_SAMPLES = 256,
    CATCH_UP_WINDOW = 5,
};

struct wal_layout {
    uint32_t alignment;
    uint32_t page_size;
    uint32_t segment_size;
};

/* What a host has said of its WAL. */
struct reading {
    uint64_t asked_at; /* before the query was sent */
    uint32_t timeline;
    uint64_t position; /* the end of the last record that was inserted, or on a standby replayed */
    uint64_t flushed;  /* on a primary */
    /* On the primary's clock: the time of the reading, or on a standby of the last commit replayed. 0 if
     * none. */
    uint64_t clock;
};

/* The readings of one primary on one timeline. All zeroes is an empty history. */
struct history {
    struct sample {
        uint64_t asked_at;
        uint64_t position;
        uint64_t since;     /* when the primary was first seen beyond the sample before */
    } samples[MAX_SAMPLES]; /* all members rise */
    size_t count;
    struct reading latest;
    uint64_t unflushed_since; /* 0 unless the WAL has a tail, and nothing has been flushed since then */
    bool tail_reported;
};

/* One replica, over one connection, against one history. All zeroes is the start. */
struct follower {
    uint64_t fresh_as_of;   /* as in struct host */
    uint64_t current_as_of; /* the same, but perhaps an estimate; only for showing its lag */

    struct reading latest;
    uint64_t read_at; /* when that arrived */
    uint64_t floor;   /* its first position on the primary's timeline, or 0 */
    bool has_diverged;

    uint64_t goal; /* the time of the sample that it is being timed to reach, or 0 */
    uint64_t catch_ups[CATCH_UP_WINDOW];
    size_t catch_up_count;
};

/* The insert position skips the header of a page that is still empty, and the replay position does not. */
uint64_t wal_record_end(struct wal_layout layout, uint64_t insert_position);

/* When it is full, it thins out older samples more than newer ones. */
void history_add(struct history *history, const struct reading *reading);
/* True once for each tail of records that no commit has followed. PostgreSQL leaves such a tail unflushed
 * for up to 15 s, in which no replica can reach a sample. */
bool history_has_new_tail(struct history *history);

/* Call the first for each reading of the replica, and the second after each history_add. */
void follower_read(struct follower *follower, const struct history *history, const struct reading *reading,
                   uint64_t now);
void follower_compare(struct follower *follower, const struct history *history, uint64_t now);
/* When another reading is worth asking for; UINT64_MAX if there is nothing to learn. */
uint64_t follower_next_poll(const struct follower *follower);
/* The age of the oldest WAL that it lacks, as far as the samples show. Only with a `current_as_of`. */
uint64_t follower_lag(const struct follower *follower, const struct history *history, uint64_t now);
uint64_t follower_catch_up_time(const struct follower *follower, uint64_t now);
