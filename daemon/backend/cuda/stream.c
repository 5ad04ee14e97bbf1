/*
 * Streams, and how the end of an operation is detected. A graph writes its own times into host
 * memory. Every other operation is followed by an event. A timing event costs the GPU microseconds,
 * so it is used only when the caller asks for the time.
 */
#include <assert.h>
#include <stdlib.h>

#include "base/clock.h"
#include "daemon/backend/cuda/internal.h"

/* A graph that faults never writes its times, so the driver is asked for errors this often. */
#define FAULT_CHECK_NS MSEC

/* An operation in flight. A slot's events are created on first use, and reused afterwards. */
struct cuda_slot {
    int64_t submitted_ns;
    unsigned timing;
    const struct stamp *stamp; /* NULL unless the operation is a graph */
    CUevent start, end;        /* timing events */
    CUevent done;              /* replaces end if the end time is not wanted */
};

struct cuda_stream {
    CUstream handle;
    struct partition *partition;
    uint64_t submitted, finished;
    int64_t fault_check_ns;
    struct cuda_slot slots[STREAM_DEPTH];
};

/* A loss of the context that cuda_submit() noticed, and that cuda_poll() will report. */
static struct {
    bool lost;
    struct reason why;
} context;

static int create_handle(struct cuda_stream *stream, const struct stream_spec *spec,
                         struct reason *why)
{
    int priority = cuda_device.lowest_priority - (int)spec->level;
    int r;

    if (!spec->masked)
        return cuda_call(why, cuStreamCreateWithPriority, &stream->handle, CU_STREAM_NON_BLOCKING,
                         priority);
    r = cuda_partition_get(&spec->cus, &stream->partition, why);
    if (r < 0)
        return r;
    return cuda_call(why, cuGreenCtxStreamCreate, &stream->handle,
                     cuda_partition_context(stream->partition), CU_STREAM_NON_BLOCKING, priority);
}

int cuda_stream_create(const struct stream_spec *spec, struct stream **stream, struct reason *why)
{
    struct cuda_stream *made = calloc(1, sizeof(*made));
    int r;

    if (!made)
        return fail_no_memory(why);
    r = create_handle(made, spec, why);
    if (r < 0) {
        cuda_partition_put(made->partition);
        free(made);
        return r;
    }
    *stream = (struct stream *)made;
    return 0;
}

static void destroy_event(CUevent event)
{
    if (event)
        cuda.cuEventDestroy(event);
}

void cuda_stream_destroy(struct stream *opaque)
{
    struct cuda_stream *stream = (struct cuda_stream *)opaque;

    for (size_t i = 0; i < STREAM_DEPTH; i++) {
        destroy_event(stream->slots[i].start);
        destroy_event(stream->slots[i].end);
        destroy_event(stream->slots[i].done);
    }
    cuda.cuStreamDestroy(stream->handle);
    cuda_partition_put(stream->partition);
    free(stream);
}

CUstream cuda_stream_handle(const struct stream *stream)
{
    return ((const struct cuda_stream *)stream)->handle;
}

struct partition *cuda_stream_partition(const struct stream *stream)
{
    return ((const struct cuda_stream *)stream)->partition;
}

/* Returns 1 if the queried work has finished, 0 if it has not, or -EIO after a fault. */
static int progress(CUresult answer, struct reason *why)
{
    if (answer == CUDA_SUCCESS || answer == CUDA_ERROR_NOT_READY)
        return answer == CUDA_SUCCESS;
    cuda_failure(answer, "the GPU faulted", why);
    return -EIO;
}

static int submit_plain(CUstream stream, struct cuda_slot *slot, const struct operation *operation,
                        struct reason *why)
{
    int r = 0;

    if (slot->timing & TIME_START)
        r = cuda_event_record(&slot->start, CU_EVENT_DEFAULT, stream, why);
    if (r == 0)
        r = cuda_enqueue(stream, operation, why);
    if (r < 0)
        return r;

    /*
     * The operation cannot be taken back, and without an event its end would never be seen. So a
     * failure here counts as a lost context.
     */
    if (slot->timing & TIME_END)
        r = cuda_event_record(&slot->end, CU_EVENT_DEFAULT, stream, &context.why);
    else
        r = cuda_event_record(&slot->done, CU_EVENT_DISABLE_TIMING, stream, &context.why);
    context.lost |= r < 0;
    return 0;
}

int cuda_submit(struct stream *opaque, const struct operation *operation, unsigned timing,
                struct reason *why)
{
    struct cuda_stream *stream = (struct cuda_stream *)opaque;
    struct cuda_slot *slot = &stream->slots[stream->submitted % STREAM_DEPTH];
    int r;

    assert(stream->submitted - stream->finished < STREAM_DEPTH);
    slot->submitted_ns = clock_now();
    slot->timing = timing;
    slot->stamp = NULL;
    if (operation->kind == OPERATION_GRAPH)
        r = cuda_graph_launch(operation->graph, stream->handle, &slot->stamp, why);
    else
        r = submit_plain(stream->handle, slot, operation, why);

    /*
     * After a fault every call fails. Such a failure is not this operation's error, so the
     * operation counts as submitted, and cuda_poll() reports the lost context.
     */
    if (r < 0) {
        if (progress(cuda.cuStreamQuery(stream->handle), &context.why) >= 0)
            return r;
        context.lost = true;
    }
    stream->submitted++;
    return 0;
}

static int poll_graph(struct cuda_stream *stream, const struct cuda_slot *slot, struct span *span,
                      struct reason *why)
{
    int64_t now;
    int r;

    if (cuda_stamp_read(slot->stamp, slot->submitted_ns, span))
        return 1;
    now = clock_now();
    if (now - MAX(slot->submitted_ns, stream->fault_check_ns) < FAULT_CHECK_NS)
        return 0;
    stream->fault_check_ns = now;
    r = progress(cuda.cuStreamQuery(stream->handle), why);
    if (r == 1 && !cuda_stamp_read(slot->stamp, slot->submitted_ns, span))
        return fail(why, -EIO, "a kernel overwrote the worker's own device memory");
    return r;
}

static int poll_plain(struct cuda_slot *slot, struct span *span, struct reason *why)
{
    int r = progress(cuda.cuEventQuery(slot->timing & TIME_END ? slot->end : slot->done), why);

    if (r < 1 || !slot->timing)
        return r;
    r = cuda_event_span(slot->timing & TIME_START ? &slot->start : &slot->end,
                        slot->timing & TIME_END ? &slot->end : &slot->start,
                        (struct span){ slot->submitted_ns, clock_now() }, span, why);
    return r < 0 ? r : 1;
}

int cuda_poll(struct stream *opaque, struct span *span, struct reason *why)
{
    struct cuda_stream *stream = (struct cuda_stream *)opaque;
    struct cuda_slot *slot = &stream->slots[stream->finished % STREAM_DEPTH];
    int r;

    if (context.lost)
        return fail(why, -EIO, "%s", context.why.text);
    if (stream->finished == stream->submitted)
        return 0;
    r = slot->stamp ? poll_graph(stream, slot, span, why) : poll_plain(slot, span, why);
    if (r == 1)
        stream->finished++;
    return r;
}
