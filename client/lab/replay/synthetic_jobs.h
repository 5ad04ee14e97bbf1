/* Real jobs that stand in for one queue's jobs of a trace. Equal steps share a prepared job. */
#pragma once

#include "base/map.h"
#include "client/lab/replay/calibration.h"
#include "client/lab/trace/trace.h"

/* Set the first three members, and leave the rest zero. */
struct synthetic_jobs {
    gpuarb_client *client;
    gpuarb_queue queue;
    const struct calibration *calibration;

    gpuarb_buffer host, device, copy_target;
    struct map by_steps; /* of struct stand_in, by a hash of its steps */
};

struct synthetic_job {
    const struct trace_series *series; /* the first with these steps */
    gpuarb_prepared prepared;
};

/* Allocates the buffers and prepares the jobs of the trace's queue of this index. */
int synthetic_jobs_prepare(struct synthetic_jobs *synthetic, const struct trace *trace,
                           size_t queue, struct reason *why);

/* The daemon's side goes with the client. */
void synthetic_jobs_free(struct synthetic_jobs *synthetic);

/* Starts a job of the series, or submits it where the trace has too many kinds to prepare all. */
int synthetic_jobs_start(const struct synthetic_jobs *synthetic, const struct trace_series *series,
                         const struct gpuarb_job_options *options, gpuarb_job *job,
                         struct reason *why);
