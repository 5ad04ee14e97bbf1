/* Where one job's time went, from its release to its end. The parts add up to the whole. */
#pragma once

#include "client/lab/explain/history.h"

enum cause {
    CAUSE_QUEUE,      /* another queue had the device */
    CAUSE_LAUNCH,     /* a lower queue had a launch in flight */
    CAUSE_PREEMPTION, /* the GPU was being taken from a lower queue's context */
    CAUSE_BACKLOG,    /* its own queue's earlier jobs */
    CAUSE_CAP,        /* its own, or its tenant's */
    CAUSE_DISPATCH,   /* nothing that the trace shows: wake-ups, a pause, a worker's start */
};

struct wait {
    enum cause cause;
    int64_t ns;
    const char *name; /* of the other queue, or NULL */
    size_t queue;     /* its index, or NO_QUEUE if the trace lacks its jobs */
    int64_t priority;
    int64_t longest_launch_ns;
};

struct breakdown {
    int64_t waiting_ns, transfers_ns, running_ns;
    int64_t idle_ns;    /* between steps, with nothing from its program to run */
    struct wait *waits; /* the longest first; the caller frees them whatever comes back */
    size_t wait_count;
};

/* preemption says whether the daemon gave lower contexts short time slices. */
int breakdown_compute(struct breakdown *breakdown, const struct history *history,
                      const struct past_job *job, bool preemption, struct reason *why);

/* The first of that cause, or NULL. */
const struct wait *breakdown_find(const struct breakdown *breakdown, enum cause cause);
