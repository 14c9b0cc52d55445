/* Workers that take their turns on one thread, in the order of libuv's phases. */
#include <stdlib.h>

#include "net.h"

enum {
    MOST_DELAY = 60 /* microseconds until a worker gets its turn */
};

struct worker {
    struct alarm turn;
    struct list alarms;
    struct list mailbox;
    struct list closing;
    struct list deferred;
    struct list flushes;
};

struct offloaded {
    struct task task;
    void (*done)(void *context);
    void *context;
};

unsigned worker_count;
_Thread_local unsigned worker_index;

static struct worker workers[MAX_WORKERS + 1];
/* The sweep's alarm is thread-local, so here the workers have only one between them, and pass it round. */
static struct alarm *roving;
static bool starting;

uint64_t worker_now(void)
{
    return world_now;
}

static void enqueue(struct list *queue, struct task *task)
{
    if (list_empty(&task->link))
        list_append(queue, &task->link);
}

static void wake_soon(struct worker *worker)
{
    world_wake(&worker->turn, world_now + between(1, MOST_DELAY));
}

void worker_post(unsigned index, struct task *task)
{
    if (list_empty(&workers[index].mailbox))
        wake_soon(&workers[index]);
    enqueue(&workers[index].mailbox, task);
}

void worker_visit(unsigned index, void (*look)(void *context), void *context)
{
    look(context);
}

void worker_defer(struct task *task)
{
    enqueue(&workers[worker_index].deferred, task);
}

void worker_defer_flush(struct task *task)
{
    enqueue(&workers[worker_index].flushes, task);
}

void worker_after_polling(struct task *task)
{
    enqueue(&workers[worker_index].closing, task);
    wake_soon(&workers[worker_index]);
}

static void on_offloaded(struct task *task)
{
    struct offloaded *job = CONTAINER_OF(task, struct offloaded, task);
    job->done(job->context);
    free(job);
}

void worker_offload(void (*work)(void *context), void (*done)(void *context), void *context)
{
    struct offloaded *job = xmalloc(sizeof *job);
    *job = (struct offloaded){.done = done, .context = context};
    task_init(&job->task, on_offloaded);
    work(context);
    worker_post(worker_index, &job->task);
}

void alarm_init(struct alarm *alarm, void (*ring)(struct alarm *alarm))
{
    *alarm = (struct alarm){.ring = ring};
    list_init(&alarm->link);
}

static void wake_for_alarms(struct worker *worker)
{
    const struct alarm *first = list_first(&worker->alarms, struct alarm, link);
    if (first != NULL)
        world_wake(&worker->turn, first->at + MILLISECONDS(1));
}

void alarm_set(struct alarm *alarm, uint64_t at)
{
    if (starting)
        roving = alarm;
    struct worker *worker = &workers[alarm == roving ? (worker_index + 1) % worker_count : worker_index];
    alarms_insert(&worker->alarms, alarm, at);
    wake_for_alarms(worker);
}

static bool run_first(struct list *queue)
{
    struct task *task = list_first(queue, struct task, link);
    if (task != NULL) {
        list_remove(&task->link);
        task->run(task);
    }
    return task != NULL;
}

static void run_deferred(struct worker *worker)
{
    while (run_first(&worker->deferred) || run_first(&worker->flushes))
        ;
}

/* What these tasks add has to wait for the next turn. */
static void run_present(struct list *queue)
{
    struct list present;
    list_init(&present);
    list_splice(&present, queue);
    while (run_first(&present))
        ;
}

static void take_turn(struct alarm *turn)
{
    struct worker *worker = CONTAINER_OF(turn, struct worker, turn);
    worker_index = (unsigned)(worker - workers);
    for (struct alarm *due; (due = list_first(&worker->alarms, struct alarm, link)) && due->at < world_now;) {
        alarm_clear(due);
        due->ring(due);
    }
    run_deferred(worker);
    run_present(&worker->mailbox);
    run_present(&worker->closing);
    run_deferred(worker);
    wake_for_alarms(worker);
}

unsigned worker_start_aside(const char *name)
{
    world_fail("the monitor is not simulated");
    return 0;
}

uv_loop_t *worker_loop(void)
{
    world_fail("libuv is not simulated");
    return NULL;
}

void workers_start(unsigned count)
{
    worker_count = count;
    for (struct worker *worker = workers; worker <= workers + count; worker++) {
        alarm_init(&worker->turn, take_turn);
        list_init(&worker->alarms);
        list_init(&worker->mailbox);
        list_init(&worker->closing);
        list_init(&worker->deferred);
        list_init(&worker->flushes);
    }
    worker_index = count;
}

/* The first call is the one that starts the sweep. */
void workers_halt(void (*first)(void))
{
    starting = roving == NULL;
    for (worker_index = 0; worker_index < (starting ? 1 : worker_count); worker_index++) {
        if (first != NULL)
            first();
        wake_soon(&workers[worker_index]);
    }
    starting = false;
    worker_index = worker_count;
}

void workers_resume(void)
{
}
