/* Simulates the window of jobs around one job, under changed settings for that job's queue. */
#pragma once

#include <stdlib.h>

#include "client/lab/explain/history.h"

struct variant {
    struct contract contract;
    const char *policy;
    bool preemption;
    bool raised; /* the contract's priority overrides lower priorities of single jobs */
    bool run_uncapped, class_uncapped, tenant_uncapped;
    size_t sliced; /* a queue whose kernels are made sliceable, or NO_QUEUE */
};

struct experiment {
    const struct history *history;
    size_t queue;
    const struct past_job *first, *end; /* the window of jobs that is simulated */
};

enum {
    TOLERANCE_PERCENT = 15,
};

/* Chooses the largest window around the job that can be simulated quickly. */
struct experiment experiment_around(const struct history *history, const struct past_job *job);
struct variant experiment_baseline(const struct experiment *experiment);

static inline bool is_within_tolerance(int64_t simulated_ns, int64_t past_ns)
{
    return llabs(simulated_ns - past_ns) <= mul_div(past_ns, TOLERANCE_PERCENT, 100);
}

/* Fills in the figures of each of the trace's queues. Fails if admission refuses the variant. */
int experiment_run(const struct experiment *experiment, const struct variant *variant,
                   struct queue_stats *figures, struct reason *why);
