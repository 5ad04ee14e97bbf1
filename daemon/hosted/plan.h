/*
 * A plan is a job's steps after the daemon has checked them. It holds references to the buffers and
 * modules that the steps use. A prepared job is a plan for which the client has a handle.
 */
#pragma once

#include "daemon/link/packed_plan.h"
#include "daemon/sched/queue.h"

struct plan {
    struct object object;
    struct queue *queue;
    struct worker *worker; /* the queue's, which holds the reference */
    bool prepared;

    struct packed_plan *packed; /* the steps, in the form that is sent to the worker */
    size_t packed_bytes;
    struct payload *payload;       /* the allocation that holds them */
    size_t laid_out, compiled;     /* how many steps have been through each of the two passes */
    const struct kernel **kernels; /* by step; NULL for a copy or a fill */
    struct map uses;               /* buffers and modules, by handle */
    uint64_t charged_bytes;
    struct note *note; /* cached by plan_note() */

    uint64_t loaded_into; /* which of the worker's processes was sent the plan, from 1; or 0 */
    bool suspect;
};

extern const struct object_type prepared_type;

/* Checks the steps, and returns a reference to the new plan. May return REQUEST_UNFINISHED. */
int plan_new(struct request *request, uint64_t queue_handle, Gpuarb__Step *const *steps,
             size_t count, struct plan **plan);

/*
 * Sends the plan to the worker's current process, unless that process has it. Fails if a buffer or
 * module that the plan uses was lost with an earlier process.
 */
int plan_load(struct plan *plan, struct reason *why);

/*
 * Returns a reference to a summary of the steps for the flight recorder, or NULL when out of
 * memory. times has a span for each step, or is NULL.
 */
struct note *plan_note(struct plan *plan, const struct span *times);

request_handler plan_handle_prepare;

/*
 * Turns a client's steps into a plan. compile.c is the only place that checks handles, ranges,
 * launch dimensions and arguments: a worker trusts the plans that it is sent. After an error the
 * plan is incomplete, but safe to destroy.
 *
 * Each call takes one step through one pass, and returns REQUEST_UNFINISHED if more is left.
 */
int compile_steps(struct plan *plan, Gpuarb__Step *const *steps, size_t count, struct reason *why);

/*
 * Patches are the new argument values that come with a Start. The first function gives their packed
 * size; the second checks them against the plan and packs them into out.
 */
int compile_measure_patches(Gpuarb__Patch *const *patches, size_t count, size_t *bytes,
                            struct reason *why);
int compile_patches(const struct plan *plan, Gpuarb__Patch *const *patches, size_t count, char *out,
                    struct reason *why);
