/* What one queue's results come to. */
#pragma once

#include "client/lab/playback/quantiles.h"
#include "client/lab/playback/run.h"

struct summary {
    uint64_t jobs;
    uint64_t outcomes[GPUARB_FAILED + 1];
    bool has_deadlines;
    uint64_t misses; /* late or skipped */
    uint64_t held_back;
    struct quantiles latency; /* from the trace's release to the end, of jobs that got there */
    struct quantiles lag;     /* from the trace's release to the replayer's, unless held back */
    double jobs_per_s;        /* that ran to their end, from the first release to the last end */
};

int summary_compute(struct summary *summary, const struct trace_job *jobs,
                    const struct job_result *results, size_t count, struct reason *why);
