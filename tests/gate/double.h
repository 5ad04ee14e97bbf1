/*
 * A test double of libcuda.so.1, with two GPUs. A stream is a time by which its work will be over;
 * device memory is the host's, and copies are really made. It is as strict as the driver about
 * captures, and aborts at the use of anything that has been destroyed.
 *
 *     CUDA_VISIBLE_DEVICES   "1,0" swaps the GPUs
 *     DOUBLE_MIG             the GPUs are MIG instances; a process sees the one that it names, or
 * the first DOUBLE_LOST            a file; while it exists, the driver does not list the first GPU
 *     DOUBLE_COMPUTE_MODE    the GPUs' compute mode
 *     DOUBLE_GPU_MIB         each GPU's memory; 1024 by default
 *     DOUBLE_CONTEXT_MIB     the memory that a context takes; none by default
 *     DOUBLE_MEMORY          a file, made if need be; processes that name it share the GPUs' memory
 *     DOUBLE_FAIL            a function for double_fail(), with DOUBLE_FAIL_CALL and _RESULT
 *     DOUBLE_SM_GROUP        the SMs in a group; without it there are no CU masks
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
    DOUBLE_GRANULE = 2 << 20,
    DOUBLE_FUTURE = 14000, /* the version whose cuLaunchKernel the gate does not know */
    DOUBLE_STOP = 9000,    /* for double_fail(): the call stops the process, and then succeeds */
    DOUBLE_SLOW = 9001,    /* for double_fail(): the call takes 2.1 s, and then succeeds */
    DOUBLE_INVALID_CONTEXT = 201,
    DOUBLE_ILLEGAL_ADDRESS = 700,
    DOUBLE_CAPTURE_INVALIDATED = 901,
};

struct double_counts {
    long launches, captured, copies, events, live_events;
    long per_thread;    /* launches on a thread's own stream */
    long most_ahead_us; /* the most work that was in flight when more was launched */
    long largest_copy;
    long last_launch_us;
};

/* When the calling thread's latest launch reached the double, and when its kernel runs. */
struct double_launch {
    int64_t made_ns, start_ns, end_ns;
};

struct double_launch double_last_launch(void);
struct double_counts double_counts(void);
void double_forget_extremes(void);
void double_unblock(void);

/* From now on cuStreamQuery() sleeps this long first, as if its thread had lost the CPU. */
void double_delay_queries(int64_t delay_ns);

/* The bytes of a GPU's memory that this process has, and that all processes have. */
struct double_usage {
    uint64_t own, all;
};

struct double_usage double_usage(CUdevice device);

/*
 * Makes the nth next call of a memory function, a copy or a fill return that result, once. The name
 * has no suffix: "cuMemAlloc" stands for cuMemAlloc_v2.
 */
void double_fail(const char *function, long nth, CUresult result);

/* From now on, each function that double_fail() can name fails in that GPU's contexts. */
void double_fail_contexts(CUdevice device);

/* An entry point that exists only in version DOUBLE_FUTURE. */
CUresult cuFutureCopy(void *to, CUdeviceptr from, size_t bytes);

/* Allocates as the driver does for itself, with no call that the gate can see. */
CUresult double_allocate_unseen(CUdeviceptr *address, size_t bytes);

/* The parameters of a graph's allocation node. */
struct double_node {
    unsigned type;
    size_t bytes;
};

/* Makes this the graph that has the allocation nodes which were added or captured since the last.
 */
void double_instantiate(CUgraphExec executable);
