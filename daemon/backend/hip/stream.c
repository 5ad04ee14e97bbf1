/*
 * Streams that never share a hardware queue, and never cost more than one queue each.
 *
 * HIP's ordinary streams share a pool of hardware queues for each priority, and HIP 6 never gives a
 * pooled queue back. So each pool is limited to one queue, which has one HIP stream: the level's
 * priority stream. An unmasked stream borrows the priority stream while it has work in flight,
 * which usually succeeds because the arbiter mostly runs one stream at a time. A stream that is
 * masked, or that finds the priority stream taken, uses a HIP stream created with a CU mask. Such a
 * HIP stream has a hardware queue to itself until it is destroyed, at a priority between those of
 * the two levels.
 */
#include <assert.h>
#include <stdlib.h>

#include "base/clock.h"
#include "daemon/backend/event_clock.h"
#include "daemon/backend/hip/hip.h"
#include "daemon/backend/hip/host_memory.h"
#include "daemon/backend/hip/null_stream_barrier.h"

struct priority_stream {
    hip_stream handle;
    const struct hip_backend_stream *borrower;
};

/* An operation in flight. A slot's events are created on first use, and reused afterwards. */
struct hip_slot {
    int64_t submitted_ns;
    unsigned timing;
    unsigned barrier_ticket;
    void *start, *end;
};

struct hip_backend_stream {
    struct priority_stream *shared; /* NULL if the stream cannot use a priority stream */
    hip_stream own;                 /* made when first needed */
    hip_stream current;
    struct cu_set cus;
    uint64_t submitted, finished;
    struct hip_slot slots[STREAM_DEPTH];
};

static int elapsed(float *ms, void *from, void *to, struct reason *why)
{
    return hip_call(why, hipEventElapsedTime, ms, from, to);
}

static struct priority_stream priority_streams[HIP_LEVELS];
static struct event_clock event_clock = { .elapsed = elapsed };
static struct reason lost; /* a lost context that hip_submit() noticed, for hip_poll() to report */

/*
 * From HIP 7, every call fails after a fault. Such a failure must end the worker, and not only the
 * job that happens to meet it.
 */
static bool context_is_lost(void)
{
    return lost.text[0] || hip_call(&lost, hipSetDevice, hip_device.ordinal) < 0;
}

static int make_priority_stream(unsigned level, struct reason *why)
{
    int least, greatest, r = hip_call(why, hipDeviceGetStreamPriorityRange, &least, &greatest);

    if (r < 0)
        return r;
    return hip_call(why, hipStreamCreateWithPriority, &priority_streams[level].handle,
                    HIP_STREAM_NON_BLOCKING, level > 0 ? greatest : least);
}

static int make_own(struct hip_backend_stream *stream, struct reason *why)
{
    uint32_t mask[CU_MAX / 32];
    uint32_t words = hip_mask_words(&hip_device.traits, &hip_device.chip.cus, &stream->cus, mask);

    return hip_call(why, hipExtStreamCreateWithCUMask, &stream->own, words, mask);
}

int hip_stream_create(const struct stream_spec *spec, struct stream **stream, struct reason *why)
{
    struct hip_backend_stream *made;
    /* HIP takes any mask, and a queue with no CU hangs. */
    int r = spec->masked ? placement_check_mask(&hip_device.chip.cus, &spec->cus, why) : 0;

    if (r < 0)
        return r;
    made = calloc(1, sizeof(*made));
    if (!made)
        return fail_no_memory(why);
    made->cus = spec->masked ? spec->cus : cu_set_range(0, hip_device.chip.cus.count);
    if (spec->masked || !hip_device.has_priority_queues) {
        r = make_own(made, why);
    } else {
        made->shared = &priority_streams[spec->level];
        r = made->shared->handle ? 0 : make_priority_stream(spec->level, why);
    }
    if (r < 0 && !context_is_lost()) {
        free(made);
        return r;
    }
    *stream = (struct stream *)made;
    return 0;
}

void hip_stream_destroy(struct stream *opaque)
{
    struct hip_backend_stream *stream = (struct hip_backend_stream *)opaque;

    for (size_t i = 0; i < STREAM_DEPTH; i++) {
        if (stream->slots[i].start)
            hip.hipEventDestroy(stream->slots[i].start);
        if (stream->slots[i].end)
            hip.hipEventDestroy(stream->slots[i].end);
    }
    if (stream->own)
        hip.hipStreamDestroy(stream->own);
    free(stream);
}

static bool is_idle(const struct hip_backend_stream *stream)
{
    return stream->finished == stream->submitted;
}

/* A stream changes its hardware queue only while idle, so its operations stay in order. */
static int choose_queue(struct hip_backend_stream *stream, struct reason *why)
{
    int r;

    if (stream->shared && !stream->shared->borrower) {
        stream->current = stream->shared->handle;
        return 0;
    }
    r = stream->own ? 0 : make_own(stream, why);
    stream->current = stream->own;
    return r;
}

static int launch(hip_stream queue, const struct operation *operation, struct reason *why)
{
    const struct kernel *kernel = operation->launch.kernel;
    const uint32_t *grid = operation->launch.grid, *block = operation->launch.block;
    size_t bytes = kernel->argument_bytes;
    void *extra[] = { HIP_EXTRA_POINTER, (void *)operation->launch.arguments, HIP_EXTRA_SIZE,
                      &bytes, HIP_EXTRA_END };

    /* A dispatch packet counts threads, not blocks, in 32 bits. */
    for (int axis = 0; axis < 3; axis++)
        if ((uint64_t)grid[axis] * block[axis] > UINT32_MAX)
            return fail(why, -ERANGE,
                        "%u blocks of %u threads along %c: an AMD GPU takes under 2^32 threads",
                        grid[axis], block[axis], 'x' + axis);
    return hip_call(why, hipModuleLaunchKernel, kernel->function, grid[0], grid[1], grid[2],
                    block[0], block[1], block[2], operation->launch.shared_bytes, queue, NULL,
                    bytes ? extra : NULL);
}

static void *pointer_to(struct location location)
{
    return location.host ? location.host : (void *)(uintptr_t)location.address;
}

static int enqueue(hip_stream queue, const struct operation *operation, struct reason *why)
{
    switch (operation->kind) {
    case OPERATION_LAUNCH:
        return launch(queue, operation, why);
    case OPERATION_COPY:
        return hip_call(why, hipMemcpyAsync, pointer_to(operation->copy.to),
                        pointer_to(operation->copy.from), operation->copy.bytes, HIP_COPY_DEFAULT,
                        queue);
    case OPERATION_FILL:
        return hip_call(why, hipMemsetAsync, pointer_to(operation->fill.to), operation->fill.value,
                        operation->fill.bytes, queue);
    default:
        return fail(why, -ENOTSUP, "the HIP back end has no graphs");
    }
}

static int record(void **event, hip_stream queue, struct reason *why)
{
    if (!*event) {
        hip_event made;
        /* Without this flag, HIP 5 may leave a kernel's results in the GPU's caches. */
        int r = hip_call(why, hipEventCreateWithFlags, &made, HIP_EVENT_RELEASE_TO_SYSTEM);

        if (r < 0)
            return r;
        *event = made;
    }
    return hip_call(why, hipEventRecord, *event, queue);
}

int hip_submit(struct stream *opaque, const struct operation *operation, unsigned timing,
               struct reason *why)
{
    struct hip_backend_stream *stream = (struct hip_backend_stream *)opaque;
    struct hip_slot *slot = &stream->slots[stream->submitted % STREAM_DEPTH];
    struct host_launch replacement;
    int r = is_idle(stream) ? choose_queue(stream, why) : 0;

    assert(stream->submitted - stream->finished < STREAM_DEPTH);
    slot->submitted_ns = clock_now();
    slot->timing = timing;
    if (r == 0 && timing & TIME_START)
        r = record(&slot->start, stream->current, why);
    if (r == 0)
        r = enqueue(stream->current, hip_host_memory_replace(operation, &replacement), why);
    if (r < 0 && !context_is_lost())
        return r;

    /* The operation cannot be taken back, and without an event its end would never be seen. */
    if (r == 0)
        record(&slot->end, stream->current, &lost);
    if (stream->current == stream->own)
        slot->barrier_ticket = null_stream_barrier_enter();
    else
        stream->shared->borrower = stream;
    stream->submitted++;
    return 0;
}

static int read_times(struct hip_slot *slot, struct span *span, struct reason *why)
{
    return event_clock_span(&event_clock, slot->timing & TIME_START ? &slot->start : &slot->end,
                            slot->timing & TIME_END ? &slot->end : &slot->start,
                            (struct span){ slot->submitted_ns, clock_now() }, span, why);
}

/* HIP 6 and older abort the process on a fault. HIP 7 only returns an error from the query. */
int hip_poll(struct stream *opaque, struct span *span, struct reason *why)
{
    struct hip_backend_stream *stream = (struct hip_backend_stream *)opaque;
    struct hip_slot *slot = &stream->slots[stream->finished % STREAM_DEPTH];
    hip_error answer;

    if (lost.text[0])
        return fail(why, -EIO, "the GPU faulted: %s", lost.text);
    if (is_idle(stream))
        return 0;
    answer = hip.hipEventQuery(slot->end);
    if (answer == HIP_NOT_READY)
        return 0;
    if (answer != HIP_OK)
        return fail(why, -EIO, "the GPU faulted: %s", hip.hipGetErrorName(answer));
    if (slot->timing && read_times(slot, span, why) < 0)
        return -EIO;

    stream->finished++;
    if (stream->current == stream->own)
        null_stream_barrier_leave(slot->barrier_ticket);
    else if (is_idle(stream))
        stream->shared->borrower = NULL;
    return 1;
}
