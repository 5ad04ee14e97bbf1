/*
 * Estimates the steps of a trace's job from what the daemon measured. A trace needs the time that
 * each kernel takes alone on all CUs. The daemon usually times only whole jobs, which may have run
 * beside other work or on part of the device.
 */
#pragma once

#include "client/lab/trace/trace.h"
#include "proto/recording.h"

enum {
    ESTIMATED_STEPS_MAX = 128,
};

struct observation {
    const int64_t *row;
    const Gpuarb__Note *steps; /* NULL for a lease */
    const Gpuarb__Device *device;
    unsigned cus; /* the number of CUs that the job was granted */
};

/*
 * *usual_ns is the running estimate of the undisturbed time of this kind of job. It starts at 0,
 * and each call updates it. Returns the number of steps, whose names point into seen->steps. Also
 * fills in the receipt's kernels_ns and transfers_ns.
 */
size_t estimate_steps(const struct observation *seen, int64_t *usual_ns,
                      struct trace_step steps[ESTIMATED_STEPS_MAX], struct trace_receipt *receipt);
