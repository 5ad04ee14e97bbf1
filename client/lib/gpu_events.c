#include "client/lib/gpu_events.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

#define EXIT_TIMEOUT_NS (100 * MSEC)

/* A runtime tears itself down as the process exits, so our thread must have left it by then. */
static atomic_bool exiting;
static atomic_uint calls_under_way;

static void stop_calling(void)
{
    int64_t until = clock_now() + EXIT_TIMEOUT_NS;

    exiting = true;
    while (calls_under_way && clock_now() < until)
        sleep_until(clock_now() + EXIT_TIMEOUT_NS / 1000);
}

static const char *name_of(const struct gpu_runtime *runtime)
{
    return runtime == &gpu_runtime_cuda ? "CUDA" : "HIP";
}

/* Fills in the runtime's function pointers, the first time that it is used. */
static int bind_runtime(const struct gpu_runtime *runtime, struct reason *why)
{
    static const char *const cuda_files[] = { "libcuda.so.1", NULL };
    static const char *const hip_files[] = {
        "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so", NULL,
    };
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool cuda_bound, hip_bound;
    const bool is_cuda = runtime == &gpu_runtime_cuda;
    bool *bound = is_cuda ? &cuda_bound : &hip_bound;
    int r = 0;

    pthread_mutex_lock(&lock);
    if (!*bound) {
        r = dl_borrow(is_cuda ? cuda_files : hip_files, runtime->functions, runtime->function_count,
                      runtime->pointers, why);
        *bound = r == 0 && atexit(stop_calling) == 0;
    }
    pthread_mutex_unlock(&lock);
    if (r == -ENOENT)
        return fail(why, -ENODEV, "the lease names a %s stream, and this process has not loaded %s",
                    name_of(runtime), name_of(runtime));
    return r;
}

/* An event recorded during a capture would become part of the graph, and never fire. */
static int refuse_capture(struct reason *why)
{
    return fail(why, -EINVAL, "the stream is being captured: lease the graph's launch instead");
}

/* The daemon's device numbers need not be the process's, so this compares UUIDs. */
static int check_cuda_device(const struct gpu_stream *stream, const struct gpuarb_device *device,
                             struct reason *why)
{
    char uuid[UUID_BYTES];

    if (stream->runtime == &gpu_runtime_cuda && strcmp(device->backend, "cuda") == 0 &&
        stream->runtime->identify(stream, uuid, why) == 0 && strcmp(uuid, device->uuid) != 0)
        return fail(why, -EXDEV, "the stream is on %s, and the queue on %s", uuid, device->uuid);
    return 0;
}

/* The CPU back end has no runtime of its own, so there the process's runtime decides. */
static const struct gpu_runtime *runtime_for(uint32_t named, const struct gpuarb_device *device)
{
    struct reason unused;
    bool is_cuda = named == GPUARB_CUDA;

    if (named == GPUARB_DEVICE_RUNTIME)
        is_cuda =
            strcmp(device->backend, "cuda") == 0 ||
            (strcmp(device->backend, "hip") != 0 && bind_runtime(&gpu_runtime_cuda, &unused) == 0);
    return is_cuda ? &gpu_runtime_cuda : &gpu_runtime_hip;
}

int gpu_events_init(struct gpu_events *events, const struct gpuarb_lease_options *options,
                    const struct gpuarb_device *device, struct reason *why)
{
    const struct gpu_runtime *runtime;
    int r;

    *events = (struct gpu_events){ 0 };
    if (options->runtime == GPUARB_NO_STREAM)
        return options->stream ? fail(why, -EINVAL, "a stream needs its runtime named") : 0;
    if (options->runtime > GPUARB_DEVICE_RUNTIME)
        return fail(why, -EINVAL, "there is no runtime %u", options->runtime);
    runtime = runtime_for(options->runtime, device);
    r = bind_runtime(runtime, why);
    if (r != 0)
        return r;
    events->stream = gpu_stream_of(runtime, options->stream, false);
    r = runtime->locate(&events->stream);
    if (r == -EBUSY)
        return refuse_capture(why);
    if (r < 0)
        return fail(why, r,
                    "cannot find the stream's context, which for a default stream must be current");
    return check_cuda_device(&events->stream, device, why);
}

void gpu_events_free(struct gpu_events *events)
{
    calls_under_way++;
    if (events->start && !exiting)
        events->stream.runtime->destroy(&events->stream, events->start);
    if (events->end && !exiting)
        events->stream.runtime->destroy(&events->stream, events->end);
    calls_under_way--;
}

int gpu_events_record(struct gpu_events *events, void **event, struct reason *why)
{
    const struct gpu_runtime *runtime = events->stream.runtime;
    unsigned result;

    if (runtime->is_capturing(&events->stream))
        return refuse_capture(why);
    result = runtime->record(&events->stream, event, true);
    if (result)
        return fail(why, -EIO, "cannot mark the stream: %s error %u", name_of(runtime), result);
    return 0;
}

static int query(struct gpu_events *events, int64_t *elapsed_ns)
{
    const struct gpu_runtime *runtime = events->stream.runtime;
    unsigned result;
    float ms = 0;

    runtime->exchange_capture_mode(CAPTURE_MODE_RELAXED);
    result = runtime->query(&events->stream, events->end);
    if (result == 0 && events->start)
        runtime->elapsed(&events->stream, events->start, events->end, &ms);
    *elapsed_ns = (int64_t)((double)ms * MSEC);
    if (result == RESULT_NOT_READY || is_capture_error(result))
        return -EAGAIN;
    return result ? -EIO : 0;
}

int gpu_events_poll(struct gpu_events *events, int64_t *elapsed_ns)
{
    int r;

    calls_under_way++;
    r = exiting ? -EAGAIN : query(events, elapsed_ns);
    calls_under_way--;
    return r;
}
