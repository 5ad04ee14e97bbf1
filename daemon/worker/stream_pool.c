#include "daemon/worker/stream_pool.h"

#include <assert.h>
#include <stdlib.h>

#include "base/pin.h"
#include "daemon/worker/worker.h"

#define DEFERRAL_MAX_NS (100 * MSEC)

static_assert(STREAM_DEPTH - PACER_DEPTH >= 0, "a stream must hold what the pacer admits");

static uint32_t *counter_of(struct stream_pool *pool, enum stream_use use)
{
    return use == STREAM_COMPUTE ? &pool->counters.compute_streams
                                 : &pool->counters.transfer_streams;
}

static unsigned stream_count(const struct stream_pool *pool)
{
    return pool->counters.compute_streams + pool->counters.transfer_streams;
}

static bool matches(const struct pooled_stream *stream, struct stream_request request)
{
    return stream->use == request.use && stream->spec.level == request.level &&
           (request.cus ? cu_set_equal(&stream->spec.cus, request.cus) : !stream->spec.masked);
}

static int create_stream(struct stream_pool *pool, struct stream_request request,
                         struct paced_stream **created, struct reason *why)
{
    struct pooled_stream *stream = calloc(1, sizeof(*stream));
    int r;

    if (!stream)
        return fail_no_memory(why);
    stream->queue = request.queue;
    stream->use = request.use;
    stream->spec = (struct stream_spec){
        .transfer = request.use != STREAM_COMPUTE,
        .masked = request.cus,
        .level = request.level,
        .cus = request.cus ? *request.cus : cu_set_range(0, device.info.cus.count),
    };
    thread_leave_pinned_cpu();
    r = device.backend->stream_create(&stream->spec, &stream->stream, why);
    if (r < 0) {
        free(stream);
        return r == -EAGAIN ? -EBUSY : r; /* the launcher would retry an -EAGAIN for ever */
    }
    list_append(&pool->launcher.idle, &stream->paced.in_launcher);
    ++*counter_of(pool, request.use);
    *created = &stream->paced;
    return 0;
}

static bool destroy_idle_streams(struct stream_pool *pool, unsigned keep)
{
    unsigned before = stream_count(pool);
    struct pooled_stream *stream;

    while (stream_count(pool) > keep &&
           (stream = list_pop(&pool->launcher.idle, struct pooled_stream, paced.in_launcher))) {
        thread_leave_pinned_cpu();
        device.backend->stream_destroy(stream->stream);
        --*counter_of(pool, stream->use);
        free(stream);
    }
    return stream_count(pool) < before;
}

bool stream_pool_shrink(struct stream_pool *pool)
{
    if (list_empty(&pool->launcher.busy))
        pool->deferred_since_ns = 0; /* the job that was waiting may have been recalled */
    return destroy_idle_streams(pool, pool->limit);
}

int32_t stream_pool_top_priority(const struct stream_pool *pool)
{
    int32_t top = INT32_MIN;

    list_for_each (stream, &pool->launcher.busy, struct pooled_stream, paced.in_launcher)
        top = MAX(top, stream->priorities[stream->paced.pacer.first]);
    return top;
}

/* Creating a masked stream stalls the runner, so it waits a while for higher work to end. */
static bool defer_creation(struct stream_pool *pool, struct stream_request request)
{
    int64_t now = clock_now();

    if (!request.cus || !device.info.calls_stall)
        return false;
    if (!pool->deferred_since_ns)
        pool->deferred_since_ns = now;
    if (stream_pool_top_priority(pool) > request.priority &&
        now - pool->deferred_since_ns < DEFERRAL_MAX_NS)
        return true;
    pool->deferred_since_ns = 0;
    return false;
}

int stream_pool_find(struct stream_pool *pool, struct stream_request request,
                     struct paced_stream **found, struct reason *why)
{
    const struct list *idle = &pool->launcher.idle;
    bool top = request.level + 1 == device.info.priority_levels;
    unsigned busy = 0;

    if (request.cus && !device.info.masks_keep_priority)
        request.level = 0;
    list_for_each (stream, &pool->launcher.busy, struct pooled_stream, paced.in_launcher) {
        if (stream->queue == request.queue && matches(stream, request)) {
            *found = &stream->paced;
            return 0;
        }
        busy++;
    }
    if (busy > 0 && busy + (top ? 0 : 1) >= pool->limit)
        return -EAGAIN;

    /* The most recently used first: a graph starts soonest on the stream that it last ran on. */
    for (struct list *link = idle->prev; link != idle; link = link->prev) {
        *found = container_of(link, struct paced_stream, in_launcher);
        if (matches(pooled_stream_of(*found), request)) {
            pooled_stream_of(*found)->queue = request.queue;
            return 0;
        }
    }
    if (defer_creation(pool, request))
        return -EAGAIN;
    destroy_idle_streams(pool, pool->limit - 1);
    return create_stream(pool, request, found, why);
}

int stream_pool_submit(struct stream_pool *pool, struct pooled_stream *stream,
                       const struct operation *operation, unsigned timing, int32_t priority,
                       struct reason *why)
{
    const struct pacer *pacer = &stream->paced.pacer;
    int r = device.backend->submit(stream->stream, operation, timing, why);

    if (r < 0)
        return r;
    stream->priorities[(pacer->first + pacer->count) % PACER_DEPTH] = priority;
    pool->counters.launches++;
    pool->counters.graph_launches += operation->kind == OPERATION_GRAPH;
    return 0;
}

bool stream_pool_poll(struct paced_stream *stream, struct span *span)
{
    struct reason why;
    int r = device.backend->poll(pooled_stream_of(stream)->stream, span, &why);

    if (r < 0)
        worker_fault(&why);
    return r > 0;
}
