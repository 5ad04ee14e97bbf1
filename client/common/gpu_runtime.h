/*
 * The program's own CUDA or HIP runtime, behind one interface for streams and events. The gate and
 * the library both use it to see when the program's work ends. Each fills in the function pointers
 * in its own way, from the vendor library that the program has already loaded.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/dl.h"

enum {
    UUID_BYTES = 48, /* as text */
};

/* CUDA and HIP use the same numbers for these results, this mode and these handles. */
enum {
    RESULT_NOT_INITIALIZED = 3,
    RESULT_NOT_READY = 600,
    RESULT_CAPTURE_UNSUPPORTED = 900,  /* the first of the errors about stream capture */
    RESULT_CAPTURE_WRONG_THREAD = 908, /* the last of them */
    CAPTURE_MODE_RELAXED = 2,
};
#define LEGACY_STREAM ((void *)1)
#define PER_THREAD_STREAM ((void *)2)

struct gpu_stream {
    const struct gpu_runtime *runtime;
    void *context;    /* set by locate(); for HIP, the device's ordinal */
    void *handle;     /* NULL for the legacy default stream */
    uintptr_t thread; /* the thread that owns a PER_THREAD_STREAM; otherwise 0 */
};

/* Any thread may call these operations. They leave its current context as they found it. */
struct gpu_runtime {
    /* The vendor's functions, which must be stored in `pointers` before any operation is called. */
    const struct dl_function *functions;
    size_t function_count;
    void *pointers;

    bool has_time_slices;

    /* Sets the stream's context. Returns -EBUSY if the stream is capturing, or -EIO. */
    int (*locate)(struct gpu_stream *stream);

    /* The operations below take a stream that has been located. */
    int (*identify)(const struct gpu_stream *stream, char uuid[UUID_BYTES], struct reason *why);
    bool (*is_under_mps)(const struct gpu_stream *stream);   /* NULL for HIP */
    void *(*green_context)(const struct gpu_stream *stream); /* NULL for HIP */
    bool (*is_capturing)(const struct gpu_stream *stream);

    /* Records an event, after creating it if *event is NULL. Returns the vendor's result. */
    unsigned (*record)(const struct gpu_stream *stream, void **event, bool timed);
    void (*destroy)(const struct gpu_stream *stream, void *event);

    /* Queries the event, or the whole stream if event is NULL. Returns the vendor's result. */
    unsigned (*query)(const struct gpu_stream *stream, void *event);
    bool (*elapsed)(const struct gpu_stream *stream, void *from, void *to, float *ms);

    /*
     * Sets the calling thread's mode, and returns its previous one. CAPTURE_MODE_RELAXED lets the
     * thread make queries without invalidating the capture of an unrelated stream.
     */
    unsigned (*exchange_capture_mode)(unsigned mode);
};

extern const struct gpu_runtime gpu_runtime_cuda, gpu_runtime_hip;

/* per_thread says that a NULL handle means the calling thread's own default stream. */
static inline struct gpu_stream gpu_stream_of(const struct gpu_runtime *runtime, void *handle,
                                              bool per_thread)
{
    struct gpu_stream stream = { .runtime = runtime, .handle = handle };

    if (!handle && per_thread)
        stream.handle = PER_THREAD_STREAM;
    else if (handle == LEGACY_STREAM)
        stream.handle = NULL;
    if (stream.handle == PER_THREAD_STREAM)
        stream.thread = (uintptr_t)pthread_self();
    return stream;
}

static inline bool gpu_stream_equal(const struct gpu_stream *a, const struct gpu_stream *b)
{
    return a->handle == b->handle && a->context == b->context && a->thread == b->thread &&
           a->runtime == b->runtime;
}

/* Whether this is another thread's own default stream, which this thread has no way to name. */
static inline bool gpu_stream_is_anothers(const struct gpu_stream *stream)
{
    return stream->thread && stream->thread != (uintptr_t)pthread_self();
}

static inline bool is_capture_error(unsigned result)
{
    return result >= RESULT_CAPTURE_UNSUPPORTED && result <= RESULT_CAPTURE_WRONG_THREAD;
}

/*
 * The vendors' functions that the operations call, in the notation of base/cuda_abi.h and
 * base/hip_abi.h. Tests compare them with the vendors' headers.
 */
/* clang-format off */
#define CUDA_STREAM_FUNCTIONS(X) \
    X(cuCtxGetCurrent, , (CUcontext *)) \
    X(cuCtxPushCurrent, _v2, (CUcontext)) \
    X(cuCtxPopCurrent, _v2, (CUcontext *)) \
    X(cuCtxGetDevice, , (CUdevice *)) \
    X(cuDeviceGetAttribute, , (int *, unsigned, CUdevice)) \
    X(cuDeviceGetUuid, _v2, (struct cuda_uuid *, CUdevice)) \
    X(cuStreamGetCtx, , (CUstream, CUcontext *)) \
    X(cuStreamIsCapturing, , (CUstream, unsigned *)) \
    X(cuStreamQuery, , (CUstream)) \
    X(cuEventCreate, , (CUevent *, unsigned)) \
    X(cuEventDestroy, _v2, (CUevent)) \
    X(cuEventRecord, , (CUevent, CUstream)) \
    X(cuEventQuery, , (CUevent)) \
    X(cuEventElapsedTime, , (float *, CUevent, CUevent)) \
    X(cuThreadExchangeStreamCaptureMode, , (unsigned *))

#define HIP_STREAM_FUNCTIONS(X) \
    X(hipGetDevice, (int *device)) \
    X(hipSetDevice, (int device)) \
    X(hipGetLastError, (void)) \
    X(hipPeekAtLastError, (void)) \
    X(hipDeviceGetPCIBusId, (char *address, int size, int device)) \
    X(hipDeviceGetUuid, (struct hip_uuid *uuid, int device)) \
    X(hipStreamIsCapturing, (hip_stream stream, unsigned *status)) \
    X(hipStreamQuery, (hip_stream stream)) \
    X(hipEventCreateWithFlags, (hip_event *event, unsigned flags)) \
    X(hipEventDestroy, (hip_event event)) \
    X(hipEventRecord, (hip_event event, hip_stream stream)) \
    X(hipEventQuery, (hip_event event)) \
    X(hipEventElapsedTime, (float *ms, hip_event from, hip_event to)) \
    X(hipThreadExchangeStreamCaptureMode, (unsigned *mode))
/* clang-format on */
