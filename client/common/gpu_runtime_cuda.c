/* Streams and events through the CUDA driver API. */
#include "base/cuda_abi.h"
#include "client/common/gpu_runtime.h"
#include "client/common/mps.h"

static struct cuda_stream_functions {
    CUDA_STREAM_FUNCTIONS(CUDA_MEMBER)
    CUresult (*cuStreamGetGreenCtx)(CUstream, CUgreenCtx *); /* NULL before CUDA 12.4 */
} driver;

/* Makes the stream's context current. Returns whether that changed the thread's context. */
static bool enter(const struct gpu_stream *stream)
{
    CUcontext current = NULL;

    driver.cuCtxGetCurrent(&current);
    return current != stream->context && driver.cuCtxPushCurrent(stream->context) == CUDA_SUCCESS;
}

static void leave(bool changed)
{
    CUcontext popped;

    if (changed)
        driver.cuCtxPopCurrent(&popped);
}

static int locate(struct gpu_stream *stream)
{
    CUcontext context = NULL;
    unsigned capturing = 0;
    CUresult result = driver.cuStreamIsCapturing(stream->handle, &capturing);

    if (result != CUDA_SUCCESS || capturing)
        return capturing || is_capture_error(result) ? -EBUSY : -EIO;
    if (!stream->handle || stream->thread ||
        driver.cuStreamGetCtx(stream->handle, &context) != CUDA_SUCCESS)
        driver.cuCtxGetCurrent(&context);
    stream->context = context;
    return context ? 0 : -EIO;
}

static CUresult find_device(const struct gpu_stream *stream, CUdevice *device)
{
    bool changed = enter(stream);
    CUresult result = driver.cuCtxGetDevice(device);

    leave(changed);
    return result;
}

static bool is_under_mps(const struct gpu_stream *stream)
{
    CUdevice device;
    int enabled;

    if (find_device(stream, &device) != CUDA_SUCCESS)
        return false;
    if (driver.cuDeviceGetAttribute(&enabled, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, device) !=
        CUDA_SUCCESS)
        return mps_seems_to_run(); /* the attribute came with CUDA 12.3 */
    return enabled;
}

static int identify(const struct gpu_stream *stream, char uuid[UUID_BYTES], struct reason *why)
{
    struct cuda_uuid bytes;
    CUdevice device;
    CUresult result = find_device(stream, &device);

    if (result == CUDA_SUCCESS)
        result = driver.cuDeviceGetUuid(&bytes, device);
    if (result != CUDA_SUCCESS)
        return fail(why, -ENODEV, "the driver does not say which GPU is in use (CUDA error %u)",
                    result);
    cuda_uuid_format(&bytes, uuid, UUID_BYTES);
    return 0;
}

static void *green_context(const struct gpu_stream *stream)
{
    bool changed = enter(stream);
    CUgreenCtx green = NULL;

    if (driver.cuStreamGetGreenCtx)
        driver.cuStreamGetGreenCtx(stream->handle, &green);
    leave(changed);
    return green;
}

static bool is_capturing(const struct gpu_stream *stream)
{
    bool changed = enter(stream);
    unsigned capturing = 0;
    CUresult result = driver.cuStreamIsCapturing(stream->handle, &capturing);

    leave(changed);
    return capturing || is_capture_error(result);
}

static unsigned record(const struct gpu_stream *stream, void **event, bool timed)
{
    const unsigned flags = timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING;
    bool changed = enter(stream);
    CUevent made = *event;
    CUresult result = made ? CUDA_SUCCESS : driver.cuEventCreate(&made, flags);

    if (result == CUDA_SUCCESS) {
        *event = made;
        result = driver.cuEventRecord(made, stream->handle);
    }
    leave(changed);
    return result;
}

static void destroy(const struct gpu_stream *stream, void *event)
{
    bool changed = enter(stream);

    driver.cuEventDestroy(event);
    leave(changed);
}

static unsigned query(const struct gpu_stream *stream, void *event)
{
    bool changed = enter(stream);
    CUresult result = event ? driver.cuEventQuery(event) : driver.cuStreamQuery(stream->handle);

    leave(changed);
    return result;
}

static bool elapsed(const struct gpu_stream *stream, void *from, void *to, float *ms)
{
    bool changed = enter(stream);
    CUresult result = driver.cuEventElapsedTime(ms, from, to);

    leave(changed);
    return result == CUDA_SUCCESS;
}

static unsigned exchange_capture_mode(unsigned mode)
{
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

#define FUNCTION(name, suffix, parameters)                                                         \
    { #name #suffix, offsetof(struct cuda_stream_functions, name), false },
static const struct dl_function functions[] = {
    { "cuStreamGetGreenCtx", offsetof(struct cuda_stream_functions, cuStreamGetGreenCtx), true },
    CUDA_STREAM_FUNCTIONS(FUNCTION)
};

const struct gpu_runtime gpu_runtime_cuda = {
    .functions = functions,
    .function_count = ARRAY_SIZE(functions),
    .pointers = &driver,
    .has_time_slices = true,
    .is_under_mps = is_under_mps,
    .locate = locate,
    .identify = identify,
    .green_context = green_context,
    .is_capturing = is_capturing,
    .record = record,
    .destroy = destroy,
    .query = query,
    .elapsed = elapsed,
    .exchange_capture_mode = exchange_capture_mode,
};
