#include "util/thread.h"

#include <pthread.h>
#include <signal.h>

int thread_start(const char *name, void *(*run)(void *context), void *context)
{
    sigset_t all, original;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &original);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &original, NULL);
    if (error == 0) {
        pthread_setname_np(thread, name);
        pthread_detach(thread);
    }
    return error;
}
