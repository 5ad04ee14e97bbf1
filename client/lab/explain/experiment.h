/* Plays the jobs around one job again in the simulator, with its queue's settings changed. */
#pragma once

#include <stdlib.h>

#include "client/lab/explain/history.h"

struct variant {
    struct contract contract;
    const char *policy;
    bool preemption;
    bool raised; /* its jobs' own priorities give way to the contract's, if lower */
    bool tenant_uncapped;
    size_t sliced; /* a queue whose kernels are all sliceable, or NO_QUEUE */
};

struct figures {
    uint64_t jobs, misses;
    int64_t median_ns, worst_ns;
};

struct experiment {
    const struct history *history;
    size_t queue;
    const struct past_job *first, *end; /* the stretch that is played */
    bool preemption;                    /* was in force, as far as can be told */
};

enum {
    TOLERANCE_PERCENT = 15,
};

/*
 * Takes as many of the job's neighbours in time as can be simulated in a moment, and judges whether
 * the daemon was preempting.
 */
int experiment_around(struct experiment *experiment, const struct history *history,
                      const struct past_job *job, struct reason *why);
struct variant experiment_baseline(const struct experiment *experiment);

/* The queue's median latency in the stretch, by the history. */
int experiment_past_median(const struct experiment *experiment, size_t queue, int64_t *median_ns,
                           struct reason *why);

static inline bool is_within_tolerance(int64_t simulated_ns, int64_t past_ns)
{
    return llabs(simulated_ns - past_ns) <= mul_div(past_ns, TOLERANCE_PERCENT, 100);
}

/* Fills in the figures of each of the trace's queues. Fails if admission refuses the variant. */
int experiment_run(const struct experiment *experiment, const struct variant *variant,
                   struct figures *figures, struct reason *why);
