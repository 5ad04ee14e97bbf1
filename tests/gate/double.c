#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/list.h"
#include "client/common/gpu_runtime.h"
#include "client/gate/call.h"
#include "client/gate/cuda_hooks.h"
#include "tests/gate/double_internal.h"

#define DECLARE_HOOKED(symbol, name, since, per_thread, parameters, ...) CUresult symbol parameters;
#define DECLARE(name, suffix, parameters) CUresult name##suffix parameters;
CUDA_HOOKS(DECLARE_HOOKED)
CUDA_STREAM_FUNCTIONS(DECLARE)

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

struct CUevent_st {
    struct list link; /* keeps the events of a destroyed context from counting as leaks */
    bool timed;
    CUcontext context;
    unsigned resets;
    struct mark mark;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st contexts[2 * DOUBLE_GPUS]; /* the primary ones, and one more on each GPU */
static struct list events = { &events, &events };
static struct double_counts counts;
static unsigned unblocks, captures;
static bool capture_broken;
static _Thread_local CUcontext stack[4];
static _Thread_local unsigned depth;
static _Thread_local unsigned capture_mode;
static _Thread_local struct double_launch last_launch;
static _Thread_local struct CUstream_st own_streams[ARRAY_SIZE(contexts)];

static CUresult unlock(CUresult result)
{
    pthread_mutex_unlock(&lock);
    return result;
}

void double_require(bool condition, const char *complaint)
{
    if (!condition) {
        fprintf(stderr, "libcuda's double: %s\n", complaint);
        abort();
    }
}

static void lock_for_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_after_fork(void)
{
    unlock(0);
}

__attribute__((constructor)) static void survive_forks(void)
{
    pthread_atfork(lock_for_fork, unlock_after_fork, unlock_after_fork);
}

struct double_launch double_last_launch(void)
{
    return last_launch;
}

struct double_counts double_counts(void)
{
    struct double_counts copy;

    pthread_mutex_lock(&lock);
    copy = counts;
    unlock(0);
    return copy;
}

void double_forget_extremes(void)
{
    pthread_mutex_lock(&lock);
    counts.most_ahead_us = counts.largest_copy = 0;
    unlock(0);
}

void double_unblock(void)
{
    pthread_mutex_lock(&lock);
    unblocks++;
    unlock(0);
}

/* Devices and contexts */

unsigned double_gpu_of(CUdevice device)
{
    const char *order = getenv("CUDA_VISIBLE_DEVICES");

    if (order && strncmp(order, "MIG-", 4) == 0)
        return (unsigned)(strtoul(order + 4, NULL, 16) >> 24) - FIRST_UUID_BYTE;
    return (unsigned)(double_has_lost_a_gpu() || (order && order[0] == '1') ? !device : device);
}

CUresult cuDeviceGetUuid_v2(struct cuda_uuid *uuid, CUdevice device)
{
    memset(uuid->bytes, FIRST_UUID_BYTE + (int)double_gpu_of(device), sizeof(uuid->bytes));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, unsigned attribute, CUdevice device)
{
    (void)device;
    if (attribute == CU_DEVICE_ATTRIBUTE_MPS_ENABLED) {
        *value = getenv("DOUBLE_MPS") != NULL;
        return double_setting("DOUBLE_VERSION", DOUBLE_FUTURE) < 12030 ? CUDA_ERROR_INVALID_VALUE
                                                                       : CUDA_SUCCESS;
    }
    *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_MODE
                 ? double_setting("DOUBLE_COMPUTE_MODE", 0)
                 : 40;
    return CUDA_SUCCESS;
}

static CUdevice device_of(CUcontext context)
{
    return (CUdevice)((context - contexts) % DOUBLE_GPUS);
}

static CUresult retain(CUcontext context)
{
    pthread_mutex_lock(&lock);
    if (context->retains == 0 && !double_take_context_memory(device_of(context)))
        return unlock(CUDA_ERROR_OUT_OF_MEMORY);
    if (context->retains++ == 0)
        channels_create(&context->channels, device_of(context));
    return unlock(CUDA_SUCCESS);
}

static void end_life(CUcontext context)
{
    context->resets++;
    captures -= context->captures;
    context->captures = 0;
    channels_destroy(&context->channels);
}

static CUresult release(CUcontext context)
{
    pthread_mutex_lock(&lock);
    double_require(context->retains > 0, "a context is released that does not exist");
    if (--context->retains == 0) {
        end_life(context);
        double_return_context_memory(context, device_of(context));
    }
    return unlock(CUDA_SUCCESS);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    CUresult planned = double_planned_failure(__func__);

    *context = &contexts[device];
    return planned ? planned : retain(*context);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice object)
{
    return release(&contexts[object]);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    pthread_mutex_lock(&lock);
    *flags = 0;
    *active = contexts[device].retains > 0;
    return unlock(CUDA_SUCCESS);
}

/* The context is made again at once, as the runtime would make it at its next call. */
CUresult cuDevicePrimaryCtxReset_v2(CUdevice object)
{
    CUcontext context = &contexts[object];

    pthread_mutex_lock(&lock);
    end_life(context);
    if (context->retains) {
        double_return_context_memory(context, object);
        double_take_context_memory(object);
        channels_create(&context->channels, object);
    }
    return unlock(CUDA_SUCCESS);
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device)
{
    *context = &contexts[DOUBLE_GPUS + device];
    return retain(*context) ? CUDA_ERROR_OUT_OF_MEMORY : cuCtxPushCurrent_v2(*context);
}

CUresult cuCtxDestroy_v2(CUcontext object)
{
    return release(object);
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    stack[depth] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    *context = stack[depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    double_require(++depth < ARRAY_SIZE(stack), "contexts are pushed and never popped");
    return cuCtxSetCurrent(context);
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    double_require(depth > 0, "a context is popped that was never pushed");
    *context = stack[depth--];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    if (!stack[depth])
        return DOUBLE_INVALID_CONTEXT;
    *device = device_of(stack[depth]);
    return CUDA_SUCCESS;
}

/* Streams */

/* Takes the lock. NULL for a default stream without a context. */
static CUstream find(CUstream handle, bool per_thread)
{
    CUcontext context = stack[depth];
    CUstream stream;

    pthread_mutex_lock(&lock);
    if ((uintptr_t)handle > 2) {
        double_require(!handle->destroyed, "a destroyed stream is used");
        return handle;
    }
    if (!context)
        return NULL;
    per_thread = handle ? (uintptr_t)handle == 2 : per_thread;
    stream = per_thread ? &own_streams[context - contexts] : &context->legacy;
    stream->context = context;
    return stream;
}

CUresult cuThreadExchangeStreamCaptureMode(unsigned *mode)
{
    unsigned before = capture_mode;

    capture_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

static void break_captures_unless_relaxed(void)
{
    capture_broken |= captures > 0 && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED;
}

void double_note_unsafe_call(void)
{
    pthread_mutex_lock(&lock);
    break_captures_unless_relaxed();
    pthread_mutex_unlock(&lock);
}

static CUresult progress(struct mark mark)
{
    break_captures_unless_relaxed();
    return mark.unblocks <= unblocks && mark.over_ns <= clock_now() ? CUDA_SUCCESS
                                                                    : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    static struct CUstream_st streams[1024];
    static size_t count;

    (void)flags, (void)priority;
    pthread_mutex_lock(&lock);
    double_require(count < ARRAY_SIZE(streams), "too many streams");
    *stream = &streams[count++];
    (*stream)->context = stack[depth];
    return unlock(CUDA_SUCCESS);
}

CUresult cuStreamDestroy_v2(CUstream object)
{
    find(object, false)->destroyed = true;
    return unlock(CUDA_SUCCESS);
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext *context)
{
    *context = find(handle, false)->context;
    return unlock(CUDA_SUCCESS);
}

static CUresult query(CUstream handle, bool per_thread)
{
    CUstream stream = find(handle, per_thread);

    capture_broken |= stream && stream->capturing;
    return unlock(stream ? progress(stream->end) : DOUBLE_INVALID_CONTEXT);
}

static _Atomic(int64_t) query_delay_ns;

void double_delay_queries(int64_t delay_ns)
{
    query_delay_ns = delay_ns;
}

CUresult cuStreamQuery(CUstream handle)
{
    if (query_delay_ns)
        sleep_until(clock_now() + query_delay_ns);
    return query(handle, false);
}

CUresult cuStreamQuery_ptsz(CUstream handle)
{
    return query(handle, true);
}

CUresult double_synchronize(CUstream handle, bool per_thread)
{
    CUresult result;

    while ((result = query(handle, per_thread)) == CUDA_ERROR_NOT_READY)
        sleep_until(clock_now() + 20 * USEC);
    double_release_pools();
    return result;
}

CUresult cuCtxSynchronize(void)
{
    MAY_FAIL();
    for (CUcontext context = stack[depth]; context; sleep_until(clock_now() + 20 * USEC)) {
        pthread_mutex_lock(&lock);
        if (unlock(progress(context->end)) == CUDA_SUCCESS)
            return CUDA_SUCCESS;
    }
    return DOUBLE_INVALID_CONTEXT;
}

CUresult cuStreamIsCapturing(CUstream handle, unsigned *capturing)
{
    CUstream stream = find(handle, false);

    *capturing = stream && stream->capturing;
    return unlock(stream ? CUDA_SUCCESS : DOUBLE_INVALID_CONTEXT);
}

static CUresult set_capturing(CUstream handle, bool per_thread, bool capturing)
{
    CUstream stream = find(handle, per_thread);
    bool broken;

    stream->capturing = capturing;
    stream->context->captures += capturing ? 1 : -1;
    captures += capturing ? 1 : -1;
    broken = capture_broken;
    capture_broken = false;
    return unlock(broken ? DOUBLE_CAPTURE_INVALIDATED : CUDA_SUCCESS);
}

/* Events */

static CUevent alive(CUevent event)
{
    double_require(event->resets == event->context->resets, "an event outlives its context");
    return event;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    double_require(stack[depth], "an event is made without a context");
    *event = calloc(1, sizeof(**event));
    pthread_mutex_lock(&lock);
    **event = (struct CUevent_st){ .timed = !(flags & CU_EVENT_DISABLE_TIMING),
                                   .context = stack[depth],
                                   .resets = stack[depth]->resets };
    list_append(&events, &(*event)->link);
    counts.live_events++;
    return unlock(CUDA_SUCCESS);
}

CUresult cuEventDestroy_v2(CUevent event)
{
    pthread_mutex_lock(&lock);
    list_remove(&alive(event)->link);
    free(event);
    counts.live_events--;
    return unlock(CUDA_SUCCESS);
}

CUresult cuEventRecord(CUevent event, CUstream handle)
{
    CUstream stream = find(handle, false);

    double_require(stream && stream->context == alive(event)->context,
                   "an event is in the wrong context");
    event->mark = (struct mark){ MAX(stream->end.over_ns, clock_now()), stream->end.unblocks };
    capture_broken |= captures > 0;
    counts.events++;
    if (event->timed)
        channels_note_timed_event(&stream->context->channels);
    return unlock(CUDA_SUCCESS);
}

CUresult cuEventQuery(CUevent event)
{
    pthread_mutex_lock(&lock);
    return unlock(progress(alive(event)->mark));
}

CUresult cuEventSynchronize(CUevent event)
{
    while (cuEventQuery(event) == CUDA_ERROR_NOT_READY)
        sleep_until(clock_now() + 20 * USEC);
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *ms, CUevent from, CUevent to)
{
    pthread_mutex_lock(&lock);
    *ms = (float)(alive(to)->mark.over_ns - alive(from)->mark.over_ns) / MSEC;
    return unlock(progress(to->mark));
}

/* Work */

static CUresult launch(const void *kernel, CUstream handle, bool per_thread)
{
    CUstream stream = find(handle, per_thread);
    int64_t now = clock_now(), length_ns = (int64_t)((uintptr_t)kernel % UNTIL_UNBLOCKED) * USEC;

    if (!stream || !kernel)
        return unlock(stream ? CUDA_ERROR_INVALID_VALUE : DOUBLE_INVALID_CONTEXT);
    if (stream->capturing) {
        counts.captured++;
        return unlock(CUDA_SUCCESS);
    }
    counts.launches++;
    counts.last_launch_us = now / USEC;
    counts.per_thread += stream == &own_streams[stream->context - contexts];
    counts.most_ahead_us = MAX(counts.most_ahead_us, (stream->end.over_ns - now) / USEC);
    if ((uintptr_t)kernel >= UNTIL_UNBLOCKED)
        stream->end.unblocks = unblocks + 1;
    stream->end.over_ns = MAX(stream->end.over_ns, now) + length_ns;
    last_launch =
        (struct double_launch){ now, stream->end.over_ns - length_ns, stream->end.over_ns };
    stream->context->end.over_ns = MAX(stream->context->end.over_ns, stream->end.over_ns);
    stream->context->end.unblocks = MAX(stream->context->end.unblocks, stream->end.unblocks);
    channels_note_work(&stream->context->channels, stream->end.over_ns);
    return unlock(CUDA_SUCCESS);
}

/* Copies take the time that they would at 10 GB/s. */
CUresult double_launch_copy(size_t bytes, CUstream stream, bool per_thread)
{
    pthread_mutex_lock(&lock);
    counts.copies++;
    counts.largest_copy = MAX(counts.largest_copy, (long)bytes);
    unlock(0);
    return launch((void *)(1 + bytes / 10000), stream, per_thread);
}

/*
 * This calls one of the double's own exports, as HIP does, so a preloaded library sees two calls.
 */
static CUresult launch_by_export(const char *symbol, CUfunction function, CUstream stream)
{
    __typeof__(&cuLaunchKernel) exported =
        __extension__(__typeof__(&cuLaunchKernel)) dlsym(RTLD_DEFAULT, symbol);

    return exported(function, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL);
}

#define WITH_DEFAULT_STREAM(suffix, per_thread)                                                    \
    CUresult cuLaunchKernel##suffix(CUfunction function, GRID_PARAMETERS, unsigned shared_bytes,   \
                                    CUstream stream, void **parameters, void **extra)              \
    {                                                                                              \
        return launch(double_run_kernel(function, parameters, extra), stream, per_thread);         \
    }                                                                                              \
    CUresult cuLaunchKernelEx##suffix(const struct cuda_launch_config *config,                     \
                                      CUfunction function, void **parameters, void **extra)        \
    {                                                                                              \
        return config ? launch(function, config->stream, per_thread) : CUDA_ERROR_INVALID_VALUE;   \
    }                                                                                              \
    CUresult cuLaunchCooperativeKernel##suffix(CUfunction function, GRID_PARAMETERS,               \
                                               unsigned shared_bytes, CUstream stream,             \
                                               void **parameters)                                  \
    {                                                                                              \
        return launch_by_export("cuLaunchKernel" #suffix, function, stream);                       \
    }                                                                                              \
    CUresult cuGraphLaunch##suffix(CUgraphExec graph, CUstream stream)                             \
    {                                                                                              \
        CUresult result = cuGraphUpload(graph, stream);                                            \
                                                                                                   \
        return result ? result : launch(graph, stream, per_thread);                                \
    }                                                                                              \
    CUresult cuStreamSynchronize##suffix(CUstream stream)                                          \
    {                                                                                              \
        return double_synchronize(stream, per_thread);                                             \
    }                                                                                              \
    CUresult cuStreamBeginCapture_v2##suffix(CUstream stream, unsigned mode)                       \
    {                                                                                              \
        return set_capturing(stream, per_thread, true);                                            \
    }                                                                                              \
    CUresult cuStreamEndCapture##suffix(CUstream stream, CUgraph *graph)                           \
    {                                                                                              \
        return set_capturing(stream, per_thread, false);                                           \
    }

WITH_DEFAULT_STREAM(, false)
WITH_DEFAULT_STREAM(_ptsz, true)

CUresult cuLaunchGrid(CUfunction function, int width, int height)
{
    return launch(function, NULL, false);
}

CUresult cuLaunchCooperativeKernelMultiDevice(struct cuda_launch *launches, unsigned count,
                                              unsigned flags)
{
    return launch(launches, NULL, false);
}

/* Finding functions */

#define ROW(symbol, name, since, per_thread, ...) { #symbol, #name, since, per_thread },
static const struct {
    const char *symbol, *name;
    int since;
    bool per_thread;
} rows[] = {
    { "cuGetProcAddress", "cuGetProcAddress", 11030, false },
    { "cuGetProcAddress_v2", "cuGetProcAddress", 12000, false },
    { "cuCtxGetCurrent", "cuCtxGetCurrent", 4000, false },
    { "cuFutureCopy", "cuFutureCopy", DOUBLE_FUTURE, false },
    CUDA_HOOKS(ROW){ "future_launch", "cuLaunchKernel", DOUBLE_FUTURE, false },
};

CUresult future_launch(CUfunction function, GRID_PARAMETERS, unsigned shared_bytes, CUstream stream)
{
    return launch(function, stream, false);
}

/* Every version of the driver has the functions that the gate does not hook. */
static void *find_unhooked(void *self, const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        if (strcmp(rows[i].name, name) == 0)
            return NULL;
    return dlvsym(self, name, "libcuda.so.1");
}

/* dlvsym() finds what is really here, whatever is preloaded. */
CUresult cuGetProcAddress(const char *name, void **address, int version, uint64_t flags)
{
    void *self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;

    if (!name || !address)
        return CUDA_ERROR_INVALID_VALUE;
    *address = find_unhooked(self, name);
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        if (strcmp(rows[i].name, name) == 0 && rows[i].since <= version &&
            (!rows[i].per_thread || (per_thread && version >= 7000)))
            *address = dlvsym(self, rows[i].symbol, "libcuda.so.1");
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress_v2(const char *name, void **address, int version, uint64_t flags,
                             unsigned *status)
{
    CUresult result = cuGetProcAddress(name, address, version, flags);

    if (result == CUDA_SUCCESS && status)
        *status = !*address;
    return result;
}
