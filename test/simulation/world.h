/* Virtual time, seeded chance and the trace. */
#pragma once

#include "net/worker.h"

/* The linker sends the pooler's calls of a C library function here. */
#define WRAPPER(type, name, parameters) \
    type __wrap_##name parameters;      \
    __attribute__((used)) type __wrap_##name parameters

#define trace(...) (world_traces ? world_trace(__VA_ARGS__) : (void)0)
#define require(condition, ...) ((condition) ? (void)0 : world_fail(__VA_ARGS__))

extern uint64_t world_now;
extern bool world_traces;

void world_begin(uint64_t seed, bool traces);
/* Both ends included. */
uint64_t between(uint64_t least, uint64_t most);
bool one_in(unsigned count);

/* Keeps a list of alarms in order of time, and then of setting. */
void alarms_insert(struct list *alarms, struct alarm *alarm, uint64_t at);
/* For alarms outside the pooler. One that is set to ring earlier stays as it is. */
void world_wake(struct alarm *alarm, uint64_t at);
/* Moves time to the next alarm and rings it. */
void world_step(void);
void world_run_for(uint64_t duration);

void world_trace(const char *format, ...) PRINTF_LIKE(1);
/* Ends the schedule's process. */
_Noreturn void world_fail(const char *format, ...) PRINTF_LIKE(1);
