/* The double's launches, which only add their length to a stream's work. */
#include <dlfcn.h>

#include "tests/gate/double_state.h"

static _Thread_local struct double_launch last_launch;

struct double_launch double_last_launch(void)
{
    return last_launch;
}

static CUresult launch(const void *kernel, CUstream handle, bool per_thread)
{
    CUstream stream = find_stream(handle, per_thread);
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

CUresult future_launch(CUfunction function, GRID_PARAMETERS, unsigned shared_bytes, CUstream stream)
{
    return launch(function, stream, false);
}
