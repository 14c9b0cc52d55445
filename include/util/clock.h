/* Times are microseconds on the monotonic clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define MILLISECONDS(count) ((uint64_t)(count)*1000)
#define SECONDS(count) ((uint64_t)(count)*1000000)

static inline uint64_t clock_read(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return SECONDS(now.tv_sec) + (uint64_t)now.tv_nsec / 1000;
}

/* Unix time, which can jump: only for showing. */
static inline uint64_t clock_read_wall(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return SECONDS(now.tv_sec) + (uint64_t)now.tv_nsec / 1000;
}

/* Threads read the clock once per turn, so another thread's `then` may be later than our `now`. */
static inline uint64_t clock_since(uint64_t now, uint64_t then)
{
    return now > then ? now - then : 0;
}

/* A limit of 0 is off. */
static inline bool clock_expired(uint64_t now, uint64_t start, uint64_t limit)
{
    return limit != 0 && clock_since(now, start) >= limit;
}
