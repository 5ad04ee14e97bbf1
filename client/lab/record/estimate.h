/*
 * Turns what a job was seen to take into steps for a trace. The daemon times whole jobs, unless
 * they ask for more, and often beside other work; a trace wants each kernel's time alone on all
 * CUs.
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
    unsigned cus; /* that it had */
};

/*
 * *usual_ns is what such jobs take undisturbed: 0 at first, and kept up by these calls. Returns the
 * number of steps, which point into the note, and fills in the receipt's split of its time.
 */
size_t estimate_steps(const struct observation *seen, int64_t *usual_ns,
                      struct trace_step steps[ESTIMATED_STEPS_MAX], struct trace_receipt *receipt);
