#include "base/thread.h"

#include <signal.h>

int background_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, own;
    int error;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &own);
    error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &own, NULL);
    return error;
}
