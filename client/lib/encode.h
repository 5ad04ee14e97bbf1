/*
 * The public structs as messages. A message points into the caller's structs and into the arena.
 * These check only what the wire cannot carry; the daemon judges the rest.
 */
#pragma once

#include <gpuarb.h>

#include "proto/gpuarb.pb-c.h"
#include "proto/wire.h"

int encode_steps(const struct gpuarb_step *steps, size_t count, struct arena *arena,
                 Gpuarb__Step ***messages, struct reason *why);

/* A Job and what it points to, so that a start without patches allocates nothing. */
struct encoded_job {
    Gpuarb__Job job;
    Gpuarb__CuMask mask;
    Gpuarb__Patch **patches;
    size_t patch_count;
};

/* All but the number and the release. options is the caller's, and may be NULL. */
int encode_job(const struct gpuarb_job_options *options, struct arena *arena,
               struct encoded_job *encoded, struct reason *why);
