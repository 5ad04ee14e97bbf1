/*
 * The worker's streams. A stream is created on first use, and serves one queue until it has
 * drained. The streams never outnumber the limit, because streams that share a hardware queue wait
 * for each other whatever their priority. The last free stream is kept for the top priority level.
 */
#pragma once

#include "core/pacing/launcher.h"
#include "daemon/link/link.h"

struct stream_request {
    uint64_t queue;
    enum stream_use use;
    unsigned level;
    int32_t priority;
    const struct cu_set *cus; /* NULL for all of the device's CUs */
};

struct pooled_stream {
    struct paced_stream paced;
    struct stream *stream; /* the back end's */
    enum stream_use use;
    struct stream_spec spec;
    uint64_t queue;                  /* the queue that the stream serves while it is busy */
    int32_t priorities[PACER_DEPTH]; /* of the pending pieces, when each was submitted */
};

/* The streams are on the launcher's busy and idle lists. */
struct stream_pool {
    struct launcher launcher;
    unsigned limit;
    int64_t deferred_since_ns; /* since when a masked stream has waited to be created; or 0 */
    struct runner_counters counters;
};

/* Gives the queue's own busy stream of this kind, or an idle stream. -EAGAIN means "not yet". */
int stream_pool_find(struct stream_pool *pool, struct stream_request request,
                     struct paced_stream **found, struct reason *why);

int stream_pool_submit(struct stream_pool *pool, struct pooled_stream *stream,
                       const struct operation *operation, unsigned timing, int32_t priority,
                       struct reason *why);

/* The launcher's poll callback. If the context is lost, the worker exits. */
bool stream_pool_poll(struct paced_stream *stream, struct span *span);

/* The highest priority among the pieces that are running; INT32_MIN if none is. */
int32_t stream_pool_top_priority(const struct stream_pool *pool);

/* Destroys the idle streams that are beyond the limit. Returns true if there were any. */
bool stream_pool_shrink(struct stream_pool *pool);

static inline struct stream_pool *stream_pool_of(struct launcher *launcher)
{
    return container_of(launcher, struct stream_pool, launcher);
}

static inline struct pooled_stream *pooled_stream_of(struct paced_stream *paced)
{
    return container_of(paced, struct pooled_stream, paced);
}
