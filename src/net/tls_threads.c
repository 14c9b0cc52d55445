#include "tls_threads.h"

#include <openssl/crypto.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "util/log.h"
#include "util/thread.h"

/* A third of a worker's share of a busy core: logins give way, but cannot starve. */
enum {
    NICENESS = 5
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t filled;
    struct list urgent;   /* under lock */
    struct list ordinary; /* under lock */
} queue = {
    PTHREAD_MUTEX_INITIALIZER,
    PTHREAD_COND_INITIALIZER,
    {&queue.urgent, &queue.urgent},
    {&queue.ordinary, &queue.ordinary},
};

static void *allocate(size_t size, const char *file, int line)
{
    (void)file, (void)line;
    return xmalloc(size);
}

static void *reallocate(void *memory, size_t size, const char *file, int line)
{
    (void)file, (void)line;
    return xrealloc(memory, size);
}

/* OpenSSL draws on the reserve as we do, and must not be torn down at exit, under a thread that is using it.
 * Both can be asked for only before its first use, which is in other constructors. */
__attribute__((constructor(101))) static void prepare_openssl(void)
{
    CRYPTO_set_mem_functions(allocate, reallocate, NULL);
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
}

static struct tls_job *await_job(void)
{
    pthread_mutex_lock(&queue.lock);
    while (list_empty(&queue.urgent) && list_empty(&queue.ordinary))
        pthread_cond_wait(&queue.filled, &queue.lock);
    struct list *link = list_empty(&queue.urgent) ? queue.ordinary.next : queue.urgent.next;
    list_remove(link);
    pthread_mutex_unlock(&queue.lock);
    return CONTAINER_OF(link, struct tls_job, task.link);
}

static void *serve(void *unused)
{
    /* On Linux each thread has a priority of its own. */
    setpriority(PRIO_PROCESS, (id_t)gettid(), getpriority(PRIO_PROCESS, (id_t)gettid()) + NICENESS);
    /* So that it does not take the core from the worker that has just woken it. */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    for (;;) {
        struct tls_job *job = await_job();
        job->work(job);
        worker_post(job->worker, &job->task);
    }
    return unused;
}

static void start_threads(void)
{
    for (unsigned i = 0; i < worker_count; i++) {
        int error = thread_start("handshakes", serve, NULL);
        if (error != 0) {
            log_write(LEVEL_FATAL, "could not start a thread for TLS handshakes: %s", strerror(error));
            _Exit(EXIT_FAILURE);
        }
    }
}

void tls_job_submit(struct tls_job *job, bool urgent)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_threads);
    job->worker = worker_index;
    pthread_mutex_lock(&queue.lock);
    list_append(urgent ? &queue.urgent : &queue.ordinary, &job->task.link);
    pthread_mutex_unlock(&queue.lock);
    pthread_cond_signal(&queue.filled);
}
