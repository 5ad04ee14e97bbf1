/*
 * Turns the public structs into protobuf messages. A message points into the caller's structs and
 * into the arena. These functions refuse only what a message cannot carry; the daemon checks the
 * rest.
 */
#pragma once

#include <gpuarb.h>

#include "proto/gpuarb.pb-c.h"
#include "proto/wire.h"

int encode_steps(const struct gpuarb_step *steps, size_t count, struct arena *arena,
                 Gpuarb__Step ***messages, struct reason *why);

/*
 * A Job message with storage for its mask, so that starting a job without patches allocates
 * nothing.
 */
struct encoded_job {
    Gpuarb__Job job;
    Gpuarb__CuMask mask;
    Gpuarb__Patch **patches;
    size_t patch_count;
};

/*
 * Fills all of the Job except its number and release time. options may be NULL. clock_offset_ns is
 * the daemon's clock minus the caller's.
 */
int encode_job(const struct gpuarb_job_options *options, int64_t clock_offset_ns,
               struct arena *arena, struct encoded_job *encoded, struct reason *why);

/* Converts a caller's deadline_at_ns to the daemon's clock. Only 0 becomes 0. */
int64_t encode_deadline_at(int64_t instant, int64_t clock_offset_ns);
