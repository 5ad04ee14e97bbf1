/*
 * The gate's own code is never a cancellation point. A thread that was cancelled there would leave
 * a lock held or a count raised, and the program's other threads would hang. So every entry to the
 * gate that can block or write defers cancellation. None of these functions makes a system call.
 */
#pragma once

#include <pthread.h>

/* Returns the thread's previous state, for cancellation_restore(). */
static inline int cancellation_defer(void)
{
    int state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

static inline void cancellation_restore(int state)
{
    pthread_setcancelstate(state, NULL);
}

/*
 * The function forms of pthread_cleanup_push() and pthread_cleanup_pop(), which the Linux Standard
 * Base specifies and glibc exports but does not declare. The macros would add a setjmp() to every
 * launch, or else make the gate depend on libgcc_s. The buffer must be on the thread's stack.
 */
/* NOLINTBEGIN(bugprone-reserved-identifier): these are glibc's names. */
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *buffer, void (*handler)(void *),
                           void *argument);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *buffer, int execute);
/* NOLINTEND(bugprone-reserved-identifier) */
