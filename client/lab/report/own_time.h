/* What a job did itself between its start and its end: kernels, transfers, and gaps. */
#pragma once

#include "client/lab/trace/trace.h"

struct own_time {
    int64_t kernels_ns, transfers_ns; /* both 0: not known */
    int64_t idle_ns;                  /* the sum of its gaps */
};

/* A time at which a job in progress had nothing on the device. */
struct job_gap {
    size_t queue, job;
    int64_t start_ns, end_ns;
};

/* Whether the receipts come from playing the steps, which then say what each job did. */
bool trace_was_played(const struct trace *trace);

struct own_time own_time_of(const struct trace *trace, const struct trace_series *series);

/*
 * Lists the gaps by queue, job and time. `jobs` comes from trace_list_jobs(). If there are too many
 * gaps to draw, only the longest are listed. The caller frees *gaps, even after a failure.
 */
int own_time_list_gaps(const struct trace *trace, struct trace_job *const *jobs,
                       struct job_gap **gaps, size_t *count, struct reason *why);
