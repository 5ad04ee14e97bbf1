/* The state of the double's contexts, streams and events, and the lock that guards it. */
#pragma once

#include <pthread.h>

#include "base/clock.h"
#include "client/common/gpu_runtime.h"
#include "client/gate/call.h"
#include "client/gate/cuda_hooks.h"
#include "tests/gate/double_internal.h"

#define DECLARE_HOOKED(symbol, name, since, per_thread, parameters, ...) CUresult symbol parameters;
#define DECLARE(name, suffix, parameters) CUresult name##suffix parameters;
CUDA_HOOKS(DECLARE_HOOKED)
CUDA_STREAM_FUNCTIONS(DECLARE)

enum {
    CONTEXTS = 2 * DOUBLE_GPUS, /* the primary ones, and one more on each GPU */
};

/* A point in a stream's work. */
struct mark {
    int64_t over_ns;
    unsigned unblocks; /* how many calls of double_unblock() it waits for */
};

struct CUstream_st {
    CUcontext context;
    struct mark end;
    bool capturing, destroyed;
};

struct CUctx_st {
    struct CUstream_st legacy;
    struct mark end; /* of the work in all of its streams */
    unsigned resets, retains, captures;
    struct channels channels;
};

#pragma GCC visibility push(hidden)

extern pthread_mutex_t lock;
extern struct CUctx_st contexts[CONTEXTS];
extern _Thread_local struct CUstream_st own_streams[CONTEXTS];
extern struct double_counts counts;
extern unsigned unblocks, captures;
extern bool capture_broken;

/* Drops the lock, and returns its argument. */
CUresult unlock(CUresult result);

CUcontext current_context(void);

/* Takes the lock. Returns NULL for a default stream without a context. */
CUstream find_stream(CUstream handle, bool per_thread);

/* Needs the lock. Returns CUDA_ERROR_NOT_READY until the work before the mark has ended. */
CUresult progress(struct mark mark);

CUresult set_capturing(CUstream handle, bool per_thread, bool capturing);

#pragma GCC visibility pop
