/* The threads, each with a libuv loop. Workers 0 to worker_count - 1 serve clients. The main thread is
 * worker `worker_count`, the control thread: it has signals, reloads, DNS and the console.
 *
 * A turn of a loop reads every ready socket, runs the deferred tasks, then flushes each output once. */
#pragma once

#include <uv.h>

#include "util/clock.h"
#include "util/list.h"

enum {
    MAX_WORKERS = 64
};

struct task {
    struct list link;
    void (*run)(struct task *task);
};

/* A one-shot timer, precise to a millisecond. It needs no closing, only to be off. */
struct alarm {
    struct list link;
    uint64_t at;
    void (*ring)(struct alarm *alarm);
};

extern unsigned worker_count;
extern _Thread_local unsigned worker_index;

/* Makes the calling thread the control thread and starts the workers. */
void workers_start(unsigned count);
/* Runs the control thread's loop until the process exits. */
void workers_run_control(void);
uv_loop_t *worker_loop(void);
/* The time, read once per turn. */
uint64_t worker_now(void);

static inline void task_init(struct task *task, void (*run)(struct task *task))
{
    list_init(&task->link);
    task->run = run;
}

/* From any thread. Tasks run in the order of posting; one that is already queued stays where it is. */
void worker_post(unsigned index, struct task *task);
/* Runs the task on this worker before the turn's outputs are flushed. list_remove on its link cancels. */
void worker_defer(struct task *task);
/* Like worker_defer, for the flush itself. */
void worker_defer_flush(struct task *task);
/* Runs `work` on libuv's thread pool, then `done` on this worker. */
void worker_offload(void (*work)(void *context), void (*done)(void *context), void *context);

void alarm_init(struct alarm *alarm, void (*ring)(struct alarm *alarm));
void alarm_set(struct alarm *alarm, uint64_t at);

static inline void alarm_clear(struct alarm *alarm)
{
    list_remove(&alarm->link);
}

static inline bool alarm_is_set(const struct alarm *alarm)
{
    return !list_empty(&alarm->link);
}

/* Lets none of the alarms that this worker has set so far ring before then. */
void worker_postpone_alarms(uint64_t until);

/* The rest is for the control thread. */

/* Starts one more thread with a loop, tasks and alarms, which serves no client and is never halted. Returns
 * its index. There can be only one. */
unsigned worker_start_aside(const char *name);

/* Each worker flushes its output, runs `first` (unless NULL) and then waits, between two callbacks, for
 * workers_resume. What changes only while they wait can be read without a lock. Halts nest: an inner one
 * has its `first` run too, and the workers go on when the outermost ends. */
void workers_halt(void (*first)(void));
void workers_resume(void);
/* Waits while `look` reads what belongs to one worker, and stops no other. It runs on that worker or, during
 * a halt, on the calling thread. */
void worker_visit(unsigned index, void (*look)(void *context), void *context);
