/* One destination of the log: a bounded queue, and a thread that empties it. Whoever logs never waits for a
 * disk, a pipe or a daemon; what finds no room, or cannot be written, is counted and reported. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "log_line.h"
#include "util/bytes.h"

enum {
    OUTLET_QUEUE_SIZE = 2 << 20
};

struct outlet {
    /* Fixed. For a daemon, which takes messages one by one. NULL for a file, which takes whole lines. */
    void (*send)(enum log_level level, const char *message);
    char (*queues)[OUTLET_QUEUE_SIZE]; /* two, on pages of their own: one fills while the other is written */

    pthread_mutex_t lock; /* guards the rest, up to the writer's own */
    pthread_cond_t filled;
    pthread_cond_t written;
    size_t size;
    uint64_t dropped; /* behind what is queued */
    uint64_t queued_count;
    uint64_t done_count;
    _Atomic uint64_t moved_at; /* when the writer last got something done, or was woken */
    unsigned filling;
    int next_file;
    int file; /* the writer's while it is writing */
    bool has_next_file;
    bool has_writer;
    bool is_writing;

    bool is_in_mid_line; /* the writer's own, like the next */
    uint64_t lost;
};

#define OUTLET(sender, descriptor, two_queues)                                                        \
    {                                                                                                 \
        .send = (sender), .queues = (two_queues), .lock = PTHREAD_MUTEX_INITIALIZER,                  \
        .filled = PTHREAD_COND_INITIALIZER, .written = PTHREAD_COND_INITIALIZER, .file = (descriptor) \
    }

/* While set, lines are queued and no thread starts. */
extern atomic_bool outlets_are_held;

void outlet_put(struct outlet *outlet, const struct log_line *line);
/* Waits until what is queued now has been written, but not past `deadline`, and not for a destination that
 * has been stuck for a second. */
void outlet_drain(struct outlet *outlet, uint64_t deadline);
/* Takes over `file` (-1 for none) and closes the previous one. */
void outlet_use_file(struct outlet *outlet, int file);
