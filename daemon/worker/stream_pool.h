/*
 * The stream pool. A lane is a stream and what is in flight on it. Lanes are made on first use,
 * serve one queue until drained, and never outnumber the limit, for streams that share a hardware
 * queue wait for each other whatever their priority. The last one is kept for the top level.
 */
#pragma once

#include "base/list.h"
#include "core/pacing/pacer.h"
#include "daemon/link/link.h"

enum lane_use {
    LANE_COMPUTE,
    LANE_UPLOAD,
    LANE_DOWNLOAD,
};

struct lane_key {
    enum lane_use use;
    unsigned level;
    int32_t priority;
    const struct cu_set *cus; /* NULL for all */
};

struct flight {
    struct task *task;
    struct usage *usage; /* the task's */
    uint64_t queue;
    int32_t priority;
    struct work_key key;
    bool sampled;
    unsigned preemptions; /* the task's, when it was launched */
    bool starts_step, ends_step;
};

struct lane {
    struct list in_pool;
    struct stream *stream;
    enum lane_use use;
    struct stream_spec spec;
    uint64_t pass; /* the last of the runner's passes in which a job had its turn here */
    struct pacer pacer;
    struct flight flights[PACER_DEPTH]; /* in step with the pacer's */
};

struct lanes {
    struct list busy;
    struct list idle; /* the least recently used first */
    unsigned limit;
    int64_t put_off_since_ns; /* a masked stream has waited to be made; or 0 */
    struct runner_counters counters;
};

void lanes_init(struct lanes *lanes, unsigned limit);

/* The queue's own busy lane of this kind, or an idle one. -EAGAIN until one drains. */
int lanes_find(struct lanes *lanes, uint64_t queue, struct lane_key key, struct lane **lane,
               struct reason *why);

int lane_submit(struct lanes *lanes, struct lane *lane, const struct operation *operation,
                unsigned timing, int64_t cost_ns, const struct flight *flight, struct reason *why);

/* Meters the oldest flight, and gives it. True if it has landed. */
bool lane_poll(struct lanes *lanes, struct lane *lane, struct flight *flight, struct span *span);

/* The highest priority in flight; INT32_MIN for none. */
int32_t lanes_top_priority(const struct lanes *lanes);

/* Destroys idle lanes beyond the limit. True if there were any. */
bool lanes_shrink(struct lanes *lanes);
