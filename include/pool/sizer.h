/* pool_sizing = adaptive: the search for the smallest size that gives the best throughput. It sees only
 * samples, about ten a second, and answers with a size. Free of I/O; its time is the sum of the samples'. */
#pragma once

#include "pool/trial.h"

enum sizer_reason {
    SIZED_AS_CONFIGURED,
    SIZED_SMALLER_IS_AS_GOOD,
    SIZED_LARGER_IS_BETTER,
    SIZED_FOR_BURSTS,
    SIZED_FOR_STALLS,
};

enum stride {
    STRIDE_WIDE,
    STRIDE_DOUBLE,
    STRIDE_FINE,
    STRIDES,
};

struct sizer {
    int least;
    int most;
    int size;     /* the best so far */
    int in_force; /* differs from it for moments: in a trial, or to end a stall */
    int keep;     /* open connections beyond this many will not be needed again soon */
    enum sizer_reason reason;
    unsigned changes; /* of `size` */

    /* The last larger size that did no better, since the load and `size` last changed; or 0. */
    int futile_size;
    double futile_gain; /* 0.1 for a tenth more throughput */

    uint64_t now; /* the rest is the sizer's own */
    uint64_t keep_until;
    uint64_t idle_for;

    struct search {
        bool is_on;
        int stride;
        bool grows;
        bool other_way_is_open;
        bool has_moved;
        bool is_urgent;
        uint64_t ended_at;
        uint64_t pause;
        uint64_t calm_until; /* no sooner does a change of load start another where nobody waits */
    } search;
    uint64_t regret_until; /* growing before then shows that the last draw was none */
    uint64_t wary_until;   /* and then draws do not count */
    struct trial trial;    /* its size is 0 while there is none */
    struct window window;
    struct window usual; /* the last one under `size` */
    struct settling {
        bool is_on;
        long long transactions; /* still to end */
        uint64_t deadline;      /* for new connections */
    } settling;
    double noise; /* the mean square of the change in rate from one of those to the next */
    int last_open;
    int last_busy;
    bool was_opening;

    /* What is known of this load under `size`. */
    struct habit {
        int windows;
        double rate; /* sums of logarithms */
        double response_time;
        bool has_queue;
        int unusual;                        /* windows in a row */
        struct trial adjourned[STRIDES][2]; /* by whether it grows */
    } habit;

    struct stall {
        uint64_t silent_for;
        uint64_t usual_gap; /* between assignments */
        int size;           /* under which it began; 0 while there is none */
        uint64_t recurs_until;
        int floor;
        uint64_t floor_until;
        uint64_t floor_life;
    } stall;

    struct burst {
        struct load_counts counts;
        uint64_t length;
        uint64_t calm_for;
        bool has_opened; /* connections */
        bool has_filled_pool;
        bool is_own_doing;
    } burst;
    uint64_t bursty_until;
};

/* It starts at `most`, where it behaves as a fixed pool does. */
void sizer_init(struct sizer *sizer, int least, int most);
void sizer_observe(struct sizer *sizer, const struct load_sample *sample);
const char *sizer_reason_text(enum sizer_reason reason);
