/* Splits one job's latency, from release to end, into parts that add up to the whole. */
#pragma once

#include "client/lab/explain/history.h"

enum cause {
    CAUSE_QUEUE,      /* another queue had the device */
    CAUSE_LAUNCH,     /* a lower queue had a launch in flight */
    CAUSE_PREEMPTION, /* the GPU was being taken from a lower queue's context */
    CAUSE_BACKLOG,    /* earlier jobs of the same queue were running */
    CAUSE_CAP,        /* the queue, its run, its class or its tenant had reached a cap */
    CAUSE_DISPATCH,   /* no cause in the trace: wake-ups, a pause, a worker's start */
};

struct wait {
    enum cause cause;
    int64_t ns;
    const char *name; /* of the other queue, or NULL */
    size_t queue;     /* the other queue's index; NO_QUEUE if the trace lacks its jobs */
    int64_t priority;
    int64_t longest_launch_ns;
    bool shares_cap; /* the other queue and the job are under one cap */
};

struct breakdown {
    int64_t waiting_ns, transfers_ns, running_ns;
    int64_t idle_ns;    /* time between steps, when the program had launched nothing */
    struct wait *waits; /* longest first; the caller frees this array, even after a failure */
    size_t wait_count;
};

int breakdown_compute(struct breakdown *breakdown, const struct history *history,
                      const struct past_job *job, struct reason *why);

/* Returns the longest wait with that cause, or NULL. */
const struct wait *breakdown_find(const struct breakdown *breakdown, enum cause cause);
