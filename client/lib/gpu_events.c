#include "client/lib/gpu_events.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/dl.h"

#define EXIT_TIMEOUT_NS (100 * MSEC)

/* The two vendors agree on these numbers, and on the shape of these calls. */
enum {
    NOT_READY = 600,
    FIRST_CAPTURE_ERROR = 900,
    LAST_CAPTURE_ERROR = 908,
    CAPTURE_MODE_RELAXED = 2,
    UUID_BYTES = 16,
};

struct runtime {
    const char *name, *backend;
    bool found;
    int (*create)(void **event, unsigned flags);
    int (*destroy)(void *event);
    int (*record)(void *event, void *stream);
    int (*query)(void *event);
    int (*elapsed)(float *ms, void *from, void *to);
    int (*is_capturing)(void *stream, int *status);
    int (*exchange_capture_mode)(int *mode);

    /* Only CUDA has these. */
    int (*context_of)(void *stream, void **context);
    int (*push_context)(void *context);
    int (*pop_context)(void **context);
    int (*current_device)(int *device);
    int (*uuid_of)(unsigned char *uuid, int device);
};

#define FUNCTION(symbol, member) { symbol, offsetof(struct runtime, member), false }

static int find_cuda(struct runtime *cuda, struct reason *why)
{
    static const char *const names[] = { "libcuda.so.1", NULL };
    static const struct dl_function functions[] = {
        FUNCTION("cuEventCreate", create),
        FUNCTION("cuEventDestroy_v2", destroy),
        FUNCTION("cuEventRecord", record),
        FUNCTION("cuEventQuery", query),
        FUNCTION("cuEventElapsedTime", elapsed),
        FUNCTION("cuStreamIsCapturing", is_capturing),
        FUNCTION("cuThreadExchangeStreamCaptureMode", exchange_capture_mode),
        FUNCTION("cuStreamGetCtx", context_of),
        FUNCTION("cuCtxPushCurrent_v2", push_context),
        FUNCTION("cuCtxPopCurrent_v2", pop_context),
        FUNCTION("cuCtxGetDevice", current_device),
        FUNCTION("cuDeviceGetUuid_v2", uuid_of),
    };

    return dl_borrow(names, functions, ARRAY_SIZE(functions), cuda, why);
}

static int find_hip(struct runtime *hip, struct reason *why)
{
    static const char *const names[] = {
        "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so", NULL,
    };
    static const struct dl_function functions[] = {
        FUNCTION("hipEventCreateWithFlags", create),
        FUNCTION("hipEventDestroy", destroy),
        FUNCTION("hipEventRecord", record),
        FUNCTION("hipEventQuery", query),
        FUNCTION("hipEventElapsedTime", elapsed),
        FUNCTION("hipStreamIsCapturing", is_capturing),
        FUNCTION("hipThreadExchangeStreamCaptureMode", exchange_capture_mode),
    };

    return dl_borrow(names, functions, ARRAY_SIZE(functions), hip, why);
}

/* A runtime tears itself down as the process exits, and must not be in a call of ours then. */
static atomic_bool exiting;
static atomic_uint calls_under_way;

static void stop_calling(void)
{
    int64_t until = clock_now() + EXIT_TIMEOUT_NS;

    exiting = true;
    while (calls_under_way && clock_now() < until)
        sleep_until(clock_now() + EXIT_TIMEOUT_NS / 1000);
}

static int find_runtime(uint32_t which, const struct runtime **found, struct reason *why)
{
    static struct runtime cuda = { .name = "CUDA", .backend = "cuda" };
    static struct runtime hip = { .name = "HIP", .backend = "hip" };
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct runtime *runtime = which == GPUARB_CUDA ? &cuda : &hip;
    int r = 0;

    if (which != GPUARB_CUDA && which != GPUARB_HIP)
        return fail(why, -EINVAL, "there is no runtime %u", which);
    pthread_mutex_lock(&lock);
    if (!runtime->found)
        r = runtime == &cuda ? find_cuda(runtime, why) : find_hip(runtime, why);
    if (r == 0 && !runtime->found)
        runtime->found = atexit(stop_calling) == 0;
    pthread_mutex_unlock(&lock);
    if (r == -ENOENT)
        return fail(why, -ENODEV, "the lease names a %s stream, and this process has not loaded %s",
                    runtime->name, runtime->name);
    *found = runtime;
    return r;
}

static int check(const struct marks *marks, int result, const char *action, struct reason *why)
{
    if (result)
        return fail(why, -EIO, "cannot %s: %s error %d", action, marks->runtime->name, result);
    return 0;
}

/* An event belongs to its stream's context, which need not be the calling thread's. */
static void enter(const struct marks *marks)
{
    if (marks->context)
        marks->runtime->push_context(marks->context);
}

static void leave(const struct marks *marks)
{
    void *context;

    if (marks->context)
        marks->runtime->pop_context(&context);
}

/* An event recorded then would become part of the graph, and never fire. */
static int check_not_capturing(const struct marks *marks, struct reason *why)
{
    int status = 0, result = marks->runtime->is_capturing(marks->stream, &status);

    if (status || (result >= FIRST_CAPTURE_ERROR && result <= LAST_CAPTURE_ERROR))
        return fail(why, -EINVAL, "the stream is being captured: lease the graph's launch instead");
    return 0;
}

/* The daemon's device numbers need not be the process's. */
static int check_device(const struct marks *marks, const struct gpuarb_device *device,
                        struct reason *why)
{
    const struct runtime *runtime = marks->runtime;
    char text[sizeof(device->uuid)] = "GPU", *end = text + strlen(text);
    unsigned char uuid[UUID_BYTES];
    int index;

    if (!marks->context || strcmp(device->backend, runtime->backend) != 0 ||
        runtime->current_device(&index) || runtime->uuid_of(uuid, index))
        return 0;
    for (size_t i = 0; i < sizeof(uuid); i++)
        end += snprintf(end, 4, i <= 10 && i % 2 == 0 && i != 2 ? "-%02x" : "%02x", uuid[i]);
    if (strcmp(text, device->uuid) != 0)
        return fail(why, -EXDEV, "the stream is on %s, and the queue on %s", text, device->uuid);
    return 0;
}

int marks_init(struct marks *marks, const struct gpuarb_lease_options *options,
               const struct gpuarb_device *device, struct reason *why)
{
    int r;

    *marks = (struct marks){ .stream = options->stream };
    if (options->runtime == GPUARB_NO_STREAM)
        return options->stream ? fail(why, -EINVAL, "a stream needs its runtime named") : 0;
    r = find_runtime(options->runtime, &marks->runtime, why);
    if (r == 0)
        r = check_not_capturing(marks, why);
    if (r == 0 && marks->runtime->context_of)
        r = check(marks, marks->runtime->context_of(marks->stream, &marks->context),
                  "find the stream's context, which for a default stream must be current", why);
    if (r != 0)
        return r;
    enter(marks);
    r = check_device(marks, device, why);
    if (r == 0)
        r = check(marks, marks->runtime->create(&marks->start, 0), "create an event", why);
    if (r == 0)
        r = check(marks, marks->runtime->create(&marks->end, 0), "create an event", why);
    leave(marks);
    return r;
}

void marks_free(struct marks *marks)
{
    calls_under_way++;
    if (marks->start && !exiting) {
        enter(marks);
        marks->runtime->destroy(marks->start);
        if (marks->end)
            marks->runtime->destroy(marks->end);
        leave(marks);
    }
    calls_under_way--;
}

int marks_record(struct marks *marks, void *event, struct reason *why)
{
    int r;

    enter(marks);
    r = check_not_capturing(marks, why);
    if (r == 0)
        r = check(marks, marks->runtime->record(event, marks->stream), "mark the stream", why);
    leave(marks);
    return r;
}

/* In the default mode, a query would spoil any capture that another thread has under way. */
static int query(struct marks *marks, int64_t *elapsed_ns)
{
    const struct runtime *runtime = marks->runtime;
    int mode = CAPTURE_MODE_RELAXED, result;
    float ms = 0;

    enter(marks);
    runtime->exchange_capture_mode(&mode);
    result = runtime->query(marks->end);
    if (result == 0)
        runtime->elapsed(&ms, marks->start, marks->end);
    leave(marks);
    *elapsed_ns = (int64_t)((double)ms * MSEC);
    if (result == NOT_READY || (result >= FIRST_CAPTURE_ERROR && result <= LAST_CAPTURE_ERROR))
        return -EAGAIN;
    return result ? -EIO : 0;
}

int marks_poll(struct marks *marks, int64_t *elapsed_ns)
{
    int r;

    calls_under_way++;
    r = exiting ? -EAGAIN : query(marks, elapsed_ns);
    calls_under_way--;
    return r;
}
