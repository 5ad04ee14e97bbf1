/* Streams and events through AMD's HIP runtime. */
#include "base/hip_abi.h"
#include "client/common/gpu_runtime.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the macro declares a member. */
#define MEMBER(name, parameters) hip_error(*name) parameters;
static struct hip_stream_functions {
    HIP_STREAM_FUNCTIONS(MEMBER)
    int (*hipGetStreamDeviceId)(hip_stream stream);
} api;

static int device_of(const struct gpu_stream *stream)
{
    return (int)(intptr_t)stream->context;
}

/* Makes the stream's device current. Returns the device that was current before. */
static int enter(const struct gpu_stream *stream)
{
    int current = device_of(stream);

    api.hipGetDevice(&current);
    if (current != device_of(stream))
        api.hipSetDevice(device_of(stream));
    return current;
}

static void leave(const struct gpu_stream *stream, int device)
{
    if (device != device_of(stream))
        api.hipSetDevice(device);
}

static int locate(struct gpu_stream *stream)
{
    unsigned capturing = 0;
    int device = -1;

    /* The legacy stream cannot be captured. */
    hip_error result =
        stream->handle ? api.hipStreamIsCapturing(stream->handle, &capturing) : HIP_OK;

    if (result != HIP_OK || capturing)
        return capturing || is_capture_error(result) ? -EBUSY : -EIO;
    if (!stream->handle || stream->thread)
        api.hipGetDevice(&device);
    else
        device = api.hipGetStreamDeviceId(stream->handle);
    stream->context = (void *)(intptr_t)device;
    return device >= 0 ? 0 : -EIO;
}

static int identify(const struct gpu_stream *stream, char uuid[UUID_BYTES], struct reason *why)
{
    if (!hip_uuid_format(api.hipDeviceGetUuid, api.hipDeviceGetPCIBusId, device_of(stream), uuid,
                         UUID_BYTES))
        return fail(why, -ENODEV, "HIP does not describe device %d", device_of(stream));
    return 0;
}

/* HIP keeps such a result as the thread's last error, so it is cleared before the program looks. */
static hip_error keep_private(hip_error result)
{
    if ((result == HIP_NOT_READY || is_capture_error(result)) && api.hipPeekAtLastError() == result)
        api.hipGetLastError();
    return result;
}

static bool is_capturing(const struct gpu_stream *stream)
{
    int own = enter(stream);
    unsigned capturing = 0;
    hip_error result = keep_private(api.hipStreamIsCapturing(stream->handle, &capturing));

    leave(stream, own);
    return capturing || is_capture_error(result);
}

static unsigned record(const struct gpu_stream *stream, void **event, bool timed)
{
    const unsigned flags = timed ? 0 : HIP_EVENT_DISABLE_TIMING;
    int own = enter(stream);
    hip_event made = *event;
    hip_error result = made ? HIP_OK : api.hipEventCreateWithFlags(&made, flags);

    if (result == HIP_OK) {
        *event = made;
        result = api.hipEventRecord(made, stream->handle);
    }
    leave(stream, own);
    return result;
}

static void destroy(const struct gpu_stream *stream, void *event)
{
    (void)stream;
    api.hipEventDestroy(event);
}

static unsigned query(const struct gpu_stream *stream, void *event)
{
    int own = enter(stream);
    hip_error result = event ? api.hipEventQuery(event) : api.hipStreamQuery(stream->handle);

    keep_private(result);
    leave(stream, own);
    return result;
}

static bool elapsed(const struct gpu_stream *stream, void *from, void *to, float *ms)
{
    (void)stream;
    return api.hipEventElapsedTime(ms, from, to) == HIP_OK;
}

static unsigned exchange_capture_mode(unsigned mode)
{
    api.hipThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

#define FUNCTION(name, parameters) { #name, offsetof(struct hip_stream_functions, name), false },
static const struct dl_function functions[] = { FUNCTION(hipGetStreamDeviceId, )
                                                    HIP_STREAM_FUNCTIONS(FUNCTION) };

const struct gpu_runtime gpu_runtime_hip = {
    .functions = functions,
    .function_count = ARRAY_SIZE(functions),
    .pointers = &api,
    .locate = locate,
    .identify = identify,
    .is_capturing = is_capturing,
    .record = record,
    .destroy = destroy,
    .query = query,
    .elapsed = elapsed,
    .exchange_capture_mode = exchange_capture_mode,
};
