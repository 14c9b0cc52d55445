#include "net/worker.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/log.h"
#include "util/thread.h"

struct worker {
    uv_loop_t loop;
    uv_prepare_t before_poll;
    uv_timer_t timer;
    uv_async_t doorbell;
    struct list deferred;
    struct list flushes;
    struct list alarms; /* soonest first */
    uint64_t timer_at;  /* UINT64_MAX = stopped */
    uint64_t now;       /* 0 = not yet read in this turn */
    struct task halt;

    pthread_mutex_t mailbox_lock;
    struct list mailbox;   /* under mailbox_lock */
    unsigned mailbox_size; /* under mailbox_lock */
} __attribute__((aligned(64)));

struct offloaded {
    uv_work_t request;
    void (*work)(void *context);
    void (*done)(void *context);
    void *context;
};

unsigned worker_count;
_Thread_local unsigned worker_index;

static struct worker workers[MAX_WORKERS + 2];
static _Thread_local struct worker *self;

static struct {
    pthread_barrier_t barrier;
    unsigned depth;      /* the control thread's */
    void (*first)(void); /* these two are read by a worker only after it has been woken */
    bool again;
} halt;

struct visit {
    struct task task;
    void (*look)(void *context);
    void *context;
    uv_sem_t done;
};

uv_loop_t *worker_loop(void)
{
    return &self->loop;
}

uint64_t worker_now(void)
{
    if (self->now == 0)
        self->now = clock_read();
    return self->now;
}

void worker_post(unsigned index, struct task *task)
{
    struct worker *worker = &workers[index];
    pthread_mutex_lock(&worker->mailbox_lock);
    bool fresh = list_empty(&task->link);
    if (fresh) {
        list_append(&worker->mailbox, &task->link);
        worker->mailbox_size++;
    }
    pthread_mutex_unlock(&worker->mailbox_lock);
    if (fresh)
        uv_async_send(&worker->doorbell);
}

static void on_doorbell(uv_async_t *doorbell)
{
    (void)doorbell;
    /* Only what is there now, so that a flood of tasks cannot starve the sockets. Tasks leave one at a
     * time, so that whoever halts the workers can tell which are still queued. */
    pthread_mutex_lock(&self->mailbox_lock);
    for (unsigned left = self->mailbox_size; left > 0; left--) {
        struct task *task = CONTAINER_OF(self->mailbox.next, struct task, link);
        list_remove(&task->link);
        self->mailbox_size--;
        pthread_mutex_unlock(&self->mailbox_lock);
        task->run(task);
        pthread_mutex_lock(&self->mailbox_lock);
    }
    pthread_mutex_unlock(&self->mailbox_lock);
}

void worker_defer(struct task *task)
{
    if (list_empty(&task->link))
        list_append(&self->deferred, &task->link);
}

void worker_defer_flush(struct task *task)
{
    if (list_empty(&task->link))
        list_append(&self->flushes, &task->link);
}

static void run_deferred(void)
{
    for (;;) {
        struct list *queue = list_empty(&self->deferred) ? &self->flushes : &self->deferred;
        struct task *task = list_first(queue, struct task, link);
        if (task == NULL)
            break;
        list_remove(&task->link);
        task->run(task);
    }
}

static void on_timer(uv_timer_t *timer)
{
    (void)timer;
    self->timer_at = UINT64_MAX;
    self->now = clock_read();
    struct list due;
    list_init(&due);
    list_each_safe(link, &self->alarms) {
        if (CONTAINER_OF(link, struct alarm, link)->at > self->now)
            break;
        list_remove(link);
        list_append(&due, link);
    }
    while (!list_empty(&due)) {
        struct alarm *alarm = CONTAINER_OF(due.next, struct alarm, link);
        alarm_clear(alarm);
        alarm->ring(alarm);
    }
}

static void on_before_poll(uv_prepare_t *handle)
{
    (void)handle;
    run_deferred();
    /* Most alarms are cleared before they ring, so the timer only ever moves forward in time by firing. */
    struct alarm *first = list_first(&self->alarms, struct alarm, link);
    if (first != NULL && first->at < self->timer_at) {
        self->timer_at = first->at;
        uv_timer_start(&self->timer, on_timer, clock_since(first->at, worker_now()) / 1000 + 1, 0);
    }
    self->now = 0;
}

void alarm_init(struct alarm *alarm, void (*ring)(struct alarm *alarm))
{
    list_init(&alarm->link);
    alarm->ring = ring;
}

void alarm_set(struct alarm *alarm, uint64_t at)
{
    alarm_clear(alarm);
    alarm->at = at;
    struct list *earlier = self->alarms.previous;
    while (earlier != &self->alarms && CONTAINER_OF(earlier, struct alarm, link)->at > at)
        earlier = earlier->previous;
    list_prepend(earlier, &alarm->link);
}

static void on_work(uv_work_t *request)
{
    struct offloaded *job = CONTAINER_OF(request, struct offloaded, request);
    job->work(job->context);
}

static void on_work_done(uv_work_t *request, int status)
{
    (void)status;
    struct offloaded *job = CONTAINER_OF(request, struct offloaded, request);
    job->done(job->context);
    free(job);
}

void worker_offload(void (*work)(void *context), void (*done)(void *context), void *context)
{
    struct offloaded *job = xmalloc(sizeof *job);
    *job = (struct offloaded){.work = work, .done = done, .context = context};
    uv_queue_work(&self->loop, &job->request, on_work, on_work_done);
}

void worker_postpone_alarms(uint64_t until)
{
    list_each(link, &self->alarms) {
        struct alarm *alarm = CONTAINER_OF(link, struct alarm, link);
        alarm->at = alarm->at < until ? until : alarm->at;
    }
}

static void on_halt(struct task *task)
{
    (void)task;
    run_deferred();
    do {
        if (halt.first != NULL)
            halt.first();
        pthread_barrier_wait(&halt.barrier);
        pthread_barrier_wait(&halt.barrier);
        self->now = 0;
    } while (halt.again);
}

static void wake_workers(bool again)
{
    halt.again = again;
    pthread_barrier_wait(&halt.barrier);
}

void workers_halt(void (*first)(void))
{
    bool nested = halt.depth++ > 0;
    if (nested && first == NULL)
        return;
    halt.first = first;
    if (nested)
        wake_workers(true);
    for (unsigned i = 0; !nested && i < worker_count; i++)
        worker_post(i, &workers[i].halt);
    pthread_barrier_wait(&halt.barrier);
    self->now = 0;
}

void workers_resume(void)
{
    if (--halt.depth == 0)
        wake_workers(false);
}

static void on_visit(struct task *task)
{
    struct visit *visit = CONTAINER_OF(task, struct visit, task);
    visit->look(visit->context);
    uv_sem_post(&visit->done);
}

void worker_visit(unsigned index, void (*look)(void *context), void *context)
{
    if (index == worker_index || halt.depth > 0) {
        look(context);
        return;
    }
    struct visit visit = {.look = look, .context = context};
    task_init(&visit.task, on_visit);
    uv_sem_init(&visit.done, 0);
    worker_post(index, &visit.task);
    uv_sem_wait(&visit.done);
    uv_sem_destroy(&visit.done);
    self->now = 0;
}

static void require(int status, const char *action)
{
    if (status != 0) {
        log_write(LEVEL_FATAL, "could not %s: %s", action, uv_strerror(-abs(status)));
        _Exit(EXIT_FAILURE);
    }
}

static void worker_init(struct worker *worker)
{
    require(uv_loop_init(&worker->loop), "create an event loop");
    require(uv_async_init(&worker->loop, &worker->doorbell, on_doorbell), "create an event loop");
    uv_timer_init(&worker->loop, &worker->timer);
    worker->timer_at = UINT64_MAX;
    uv_prepare_init(&worker->loop, &worker->before_poll);
    uv_prepare_start(&worker->before_poll, on_before_poll);
    list_init(&worker->deferred);
    list_init(&worker->flushes);
    list_init(&worker->alarms);
    list_init(&worker->mailbox);
    task_init(&worker->halt, on_halt);
    pthread_mutex_init(&worker->mailbox_lock, NULL);
}

static void become(struct worker *worker)
{
    self = worker;
    worker_index = (unsigned)(worker - workers);
}

static void *run_worker(void *worker)
{
    become(worker);
    uv_run(&self->loop, UV_RUN_DEFAULT);
    return NULL;
}

static void start_thread(struct worker *worker, const char *name)
{
    require(thread_start(name, run_worker, worker), "start a thread");
}

static void do_nothing(void *context)
{
    (void)context;
}

void workers_start(unsigned count)
{
    worker_count = count;
    pthread_barrier_init(&halt.barrier, NULL, count + 1);
    /* libuv aborts if it gets no memory. */
    uv_replace_allocator(xmalloc, xrealloc, xcalloc, free);
    /* Also the loop of the worker aside, as there may be no descriptors when a reload asks for that. */
    for (unsigned i = 0; i <= count + 1; i++)
        worker_init(&workers[i]);
    become(&workers[count]);
    /* It does so without a thread too, so its pool starts now. */
    worker_offload(do_nothing, do_nothing, NULL);
    for (unsigned i = 0; i < count; i++) {
        char name[24];
        snprintf(name, sizeof name, "worker %u", i);
        start_thread(&workers[i], name);
    }
}

unsigned worker_start_aside(const char *name)
{
    unsigned index = worker_count + 1;
    start_thread(&workers[index], name);
    return index;
}

void workers_run_control(void)
{
    uv_run(&self->loop, UV_RUN_DEFAULT);
}
