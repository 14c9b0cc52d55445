#include "world.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/log.h"
#include "util/random.h"

#define START SECONDS(1000)

uint64_t world_now = START;
bool world_traces;

static uint64_t random_state;
static struct list pending = {&pending, &pending};

void world_begin(uint64_t seed, bool traces)
{
    random_state = seed;
    world_traces = traces;
}

/* SplitMix64. */
uint32_t random_u32(void)
{
    uint64_t value = random_state += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return (uint32_t)(value >> 32);
}

void random_bytes(void *out, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)out)[i] = (uint8_t)random_u32();
}

uint64_t between(uint64_t least, uint64_t most)
{
    return least + (random_u32() * (most - least + 1) >> 32);
}

bool one_in(unsigned count)
{
    return between(1, count) == 1;
}

WRAPPER(int, clock_gettime, (clockid_t clock, struct timespec *now))
{
    *now = (struct timespec){(time_t)(world_now / SECONDS(1)), (long)(world_now % SECONDS(1) * 1000)};
    return 0;
}

void alarms_insert(struct list *alarms, struct alarm *alarm, uint64_t at)
{
    alarm_clear(alarm);
    alarm->at = at;
    struct list *later = alarms->next;
    while (later != alarms && CONTAINER_OF(later, struct alarm, link)->at <= at)
        later = later->next;
    list_append(later, &alarm->link);
}

void world_wake(struct alarm *alarm, uint64_t at)
{
    if (!alarm_is_set(alarm) || at < alarm->at)
        alarms_insert(&pending, alarm, at > world_now ? at : world_now);
}

void world_step(void)
{
    require(!list_empty(&pending), "nothing is left to happen");
    struct alarm *alarm = CONTAINER_OF(pending.next, struct alarm, link);
    alarm_clear(alarm);
    world_now = alarm->at;
    alarm->ring(alarm);
}

void world_run_for(uint64_t duration)
{
    uint64_t end = world_now + duration;
    while (!list_empty(&pending) && CONTAINER_OF(pending.next, struct alarm, link)->at <= end)
        world_step();
    world_now = end;
}

static void print_line(const char *prefix, const char *format, va_list args)
{
    char line[240];
    vsnprintf(line, sizeof line, format, args);
    fprintf(stderr, "%9.3f ms  %s%s\n", (double)(world_now - START) / 1000, prefix, line);
}

void world_trace(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_line("", format, args);
    va_end(args);
}

void world_fail(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_line("VIOLATION: ", format, args);
    va_end(args);
    abort();
}

bool log_enabled(enum log_level level)
{
    return world_traces;
}

void log_write(enum log_level level, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (world_traces)
        print_line("pooler: ", format, args);
    va_end(args);
}

void log_about(const struct log_subject *subject, enum log_level level, const char *message)
{
    log_write(level, "%c-%p: %s", subject->is_server ? 'S' : 'C', subject->self, message);
}
