/* Plays the jobs around one job again in the simulator, with its queue's settings changed. */
#pragma once

#include "client/ctl/explain/history.h"

struct variant {
    struct contract contract;
    bool busy_poll;
    const char *policy;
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
};

/* As many of the job's neighbours in time as can be simulated in a moment. */
struct experiment experiment_around(const struct history *history, const struct past_job *job);
struct variant variant_as_it_was(const struct experiment *experiment);

/* Fills in the figures of each of the trace's queues. Fails if admission refuses the variant. */
int experiment_run(const struct experiment *experiment, const struct variant *variant,
                   struct figures *figures, struct reason *why);
