/*
 * A test double of libcuda.so.1, with two GPUs. A stream is a time by which its work will be over;
 * copies are really made. It is as strict as the driver about captures, and aborts at the use of
 * anything that has been destroyed.
 *
 *     CUDA_VISIBLE_DEVICES   "1,0" swaps the GPUs
 *     DOUBLE_MPS             it says that MPS is in use
 *     DOUBLE_CONTROL         the control device (see nvidiactl.h); without it there are no slices
 */
#pragma once

#include <stdbool.h>

#include "base/cuda_abi.h"

/* A CUfunction or a CUgraphExec is the kernel's time in microseconds. With this added to that
 * time, the kernel also runs until double_unblock(). */
#define UNTIL_UNBLOCKED ((uintptr_t)1 << 40)

enum {
    DOUBLE_GPUS = 2,
    DOUBLE_FUTURE = 14000, /* the version whose cuLaunchKernel the gate does not know */
    DOUBLE_INVALID_CONTEXT = 201,
    DOUBLE_CAPTURE_INVALIDATED = 901,
};

struct double_counts {
    long launches, captured, copies, events, live_events;
    long per_thread;    /* launches on a thread's own stream */
    long most_ahead_us; /* the most work that was in flight when more was launched */
    long largest_copy;
    long last_launch_us;
};

struct double_counts double_counts(void);
void double_forget_extremes(void);
void double_unblock(void);

/* From now on cuStreamQuery() sleeps this long first, as if its thread had lost the CPU. */
void double_delay_queries(int64_t delay_ns);
