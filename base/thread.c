#include "base/thread.h"

#include <signal.h>

#include "base/util.h"

/* The host program may have made the default size too small for a driver's calls. */
#define LEAST_STACK_BYTES ((size_t)1 << 20)

int background_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, own;
    pthread_attr_t attributes;
    size_t stack_bytes = 0;
    int error;

    pthread_attr_init(&attributes);
    pthread_attr_getstacksize(&attributes, &stack_bytes);
    pthread_attr_setstacksize(&attributes, MAX(stack_bytes, LEAST_STACK_BYTES));
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &own);
    error = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &own, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}
