/* Compares two sizes of a pool. They take turns for a window each, so that a drifting load favours neither,
 * until the difference stands out from the noise. Free of I/O. */
#pragma once

#include "pool/load.h"

struct window {
    struct load_counts counts;
    uint64_t elapsed;
    int samples;
    long long busy; /* summed over the samples */
    int most_busy;
    struct load_sample slowest;
};

void window_add(struct window *window, const struct load_sample *sample);
/* Whether it is long enough to go by. If so, it drops its slowest sample, as any server has hiccups. */
bool window_close(struct window *window);
/* Transactions per second. */
double window_rate(const struct window *window);
double window_response_time(const struct window *window);
double window_busy(const struct window *window);
/* In the pool, or behind each other on its connections. */
bool window_has_queue(const struct window *window);

struct estimate {
    int count;
    double sum;
    double squares;
};

struct trial {
    int size;
    int against;            /* the size in use */
    double step;            /* the factor between the two, or between `size` and what was used of the other */
    struct estimate gain;   /* of the larger in throughput; both are logarithms of ratios */
    struct estimate relief; /* and in response time */
    int queued_rounds;      /* in which clients waited under `size` */
    double noise;           /* the variance to expect of a round's gain */
    bool must_gain;         /* to win, a smaller size has to be better */
    bool has_aborted;
    bool is_urgent; /* the load is new, so less evidence will do */
};

enum trial_outcome {
    TRIAL_OPEN,
    TRIAL_WON,
    TRIAL_LOST,
    TRIAL_ADJOURNED, /* it has had its turn, and may be taken up again */
};

/* Counts one round. A larger size has to be better, and a smaller one only as good, with a gap between the
 * two so that no pair of sizes can win against each other. */
enum trial_outcome trial_judge(struct trial *trial, const struct window *usual, const struct window *tried);
/* Whether an unfinished window is so bad that clients should be spared the rest. */
bool trial_is_hopeless(const struct window *usual, const struct window *tried);
