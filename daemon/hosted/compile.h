/*
 * Turns a client's steps into a plan. This is the only place that checks handles, ranges, launch
 * dimensions and arguments: a worker trusts the plans that it is sent.
 */
#pragma once

#include "daemon/hosted/plan.h"

/* Fills in the plan. After an error the plan is incomplete, but safe to destroy. */
int compile_steps(struct plan *plan, Gpuarb__Step *const *steps, size_t count, struct reason *why);

/*
 * Patches are the new argument values that come with a Start. The first function gives their packed
 * size; the second checks them against the plan and packs them into out.
 */
int compile_measure_patches(Gpuarb__Patch *const *patches, size_t count, size_t *bytes,
                            struct reason *why);
int compile_patches(const struct plan *plan, Gpuarb__Patch *const *patches, size_t count, char *out,
                    struct reason *why);
