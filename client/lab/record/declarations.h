/* Declares the queues of a recording in its trace, with their runs and tenants. */
#pragma once

#include "client/lab/record/trace_export.h"

/* What is kept of a queue's declaration in the trace. Its jobs are compared with these terms. */
struct declaration {
    uint64_t daemon_id;
    int64_t deadline_ns;
    int32_t priority;
    bool periodic, out_of_order;
};

struct known_queue {
    size_t index;    /* of its latest declaration in the trace */
    uint64_t limits; /* the hash_limits() of that declaration */
    uint64_t connection;
    const Gpuarb__Device *device;
    struct ending last; /* its id is 0 before the first job */
    bool closed_loop;
    struct loop *loop; /* NULL while the queue is inactive */
    struct list in_active;
};

static inline int fail_malformed_recording(struct reason *why)
{
    return fail(why, -EPROTO, "gpuarbd's recording is malformed");
}

/* Declares the queue if it is new, or if its limits have changed since its last declaration. */
int declarations_find_or_add(struct trace_export *exporter, const Gpuarb__RecordedQueue *recorded,
                             struct known_queue **queue, struct reason *why);
void declarations_free(struct trace_export *exporter);
