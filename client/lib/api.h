/* Helpers for the public functions: passing extensible structs in and out, and reporting errors. */
#pragma once

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

#include "base/reason.h"

/*
 * Returns result. A failure's reason becomes the thread's gpuarb_error(), and under
 * GPUARB_DEBUG=calls the call, described by format, is logged.
 */
PRINTF_LIKE(3, 4) int api_return(int result, const struct reason *why, const char *format, ...);

static inline int api_defer_cancellation(void)
{
    int state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

static inline void api_restore_cancellation(const int *state)
{
    pthread_setcancelstate(*state, NULL);
}

/*
 * Begins every public function that may make a system call. A thread that was cancelled inside the
 * library would leave a lock held, or other threads waiting for it to read their replies.
 */
#define DEFER_CANCELLATION()                                                                       \
    __attribute__((cleanup(api_restore_cancellation), unused)) const int callers_cancel_state =    \
        api_defer_cancellation()

/* Fails if a required pointer is NULL. */
#define require(pointer, why) ((pointer) ? 0 : fail(why, -EINVAL, "%s is NULL", #pointer))

int api_check_flags(uint32_t flags, uint32_t known, const char *type, struct reason *why);

/* Checks the size field at the start of a caller's struct. NULL is accepted. */
int api_struct_check(const void *theirs, const char *type, struct reason *why);

/*
 * Copies a caller's struct, which may come from an older or a newer header, into this version's.
 * Members that the caller's lacks become zero, as do all members if it is NULL. Members that this
 * version lacks must be zero.
 */
int api_struct_import(void *ours, size_t size, const void *theirs, const char *type,
                      struct reason *why);

/* Copies our struct into a caller's that has passed api_struct_check(), keeping its size field. */
void api_struct_export(void *theirs, const void *ours, size_t size);

/* Copies a string, truncating it if necessary. The result is always terminated. */
void api_copy_text(char *to, size_t size, const char *text);
