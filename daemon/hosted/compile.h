/*
 * Turns a client's steps into a program. This is the one place that checks handles, ranges, launch
 * dimensions and arguments: a worker trusts what it gets.
 */
#pragma once

#include "daemon/hosted/plan.h"

/* Fills in the plan. Whatever comes back, the plan can be destroyed. */
int compile_steps(struct plan *plan, Gpuarb__Step *const *steps, size_t count, struct reason *why);

/* The bytes that these patches take in a program's form; then checks them and writes them there. */
int compile_measure_patches(Gpuarb__Patch *const *patches, size_t count, size_t *bytes,
                            struct reason *why);
int compile_patches(const struct plan *plan, Gpuarb__Patch *const *patches, size_t count, char *out,
                    struct reason *why);
