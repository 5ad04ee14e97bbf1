/* Statistics over the job results of one queue. */
#pragma once

#include "client/lab/playback/quantiles.h"
#include "client/lab/playback/run.h"

struct summary {
    uint64_t jobs;
    uint64_t outcomes[GPUARB_FAILED + 1];
    bool has_deadlines;
    uint64_t misses; /* late or skipped */
    uint64_t held_back;
    struct quantiles latency; /* from release to end, over the jobs that completed */
    /* From the intended release to the submission, except for held-back jobs. */
    struct quantiles lag;
    double jobs_per_s; /* completed jobs, from the first release to the last end */
};

int summary_compute(struct summary *summary, const struct trace_job *jobs,
                    const struct job_result *results, size_t count, struct reason *why);
