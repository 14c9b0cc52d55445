#include "util/thread.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>

#include "util/reserve.h"

static size_t stack_size(void)
{
    pthread_attr_t defaults;
    size_t size, guard;
    pthread_attr_init(&defaults);
    pthread_attr_getstacksize(&defaults, &size);
    pthread_attr_getguardsize(&defaults, &guard);
    pthread_attr_destroy(&defaults);
    return size + guard;
}

int thread_start(const char *name, void *(*run)(void *context), void *context)
{
    sigset_t all, original;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &original);
    pthread_t thread;
    int error;
    do
        error = pthread_create(&thread, NULL, run, context);
    while (error == EAGAIN && reserve_draw_for_mapping(stack_size()));
    pthread_sigmask(SIG_SETMASK, &original, NULL);
    if (error == 0) {
        pthread_setname_np(thread, name);
        pthread_detach(thread);
    }
    return error;
}
