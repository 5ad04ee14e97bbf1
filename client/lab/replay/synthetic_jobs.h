/*
 * Builds real GPU jobs that take as long as the jobs of one queue in a trace. The manual calls
 * their kernels "stand-in kernels". Jobs with equal steps share one prepared job.
 */
#pragma once

#include "base/map.h"
#include "client/lab/replay/calibration.h"
#include "client/lab/trace/trace.h"

/* The caller sets the first three members and leaves the rest zero. */
struct synthetic_jobs {
    gpuarb_client *client;
    gpuarb_queue queue;
    const struct calibration *calibration;

    gpuarb_buffer host, device, copy_target;
    struct map by_steps; /* maps a hash of the steps to a struct synthetic_job */
};

struct synthetic_job {
    const struct trace_series *series; /* the first series with these steps */
    gpuarb_prepared prepared;
};

/* Allocates the buffers and prepares the jobs for the trace's queue with this index. */
int synthetic_jobs_prepare(struct synthetic_jobs *synthetic, const struct trace *trace,
                           size_t queue, struct reason *why);

/* Frees only local memory. The daemon frees the buffers and jobs when the client disconnects. */
void synthetic_jobs_free(struct synthetic_jobs *synthetic);

/*
 * Starts the series' prepared job. If the trace has too many kinds of job to prepare them all, the
 * remaining kinds are submitted step by step.
 */
int synthetic_jobs_start(const struct synthetic_jobs *synthetic, const struct trace_series *series,
                         const struct gpuarb_job_options *options, gpuarb_job *job,
                         struct reason *why);
