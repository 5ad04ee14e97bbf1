/* A job's checked steps, holding the objects that they use. A prepared job is one with a handle. */
#pragma once

#include "daemon/link/program.h"
#include "daemon/sched/queue.h"

struct plan {
    struct object object;
    struct queue *queue;
    struct worker *worker; /* the queue's, which holds the reference */
    bool prepared;

    struct program *packed; /* the steps, in the form that is sent to the worker */
    size_t packed_bytes;
    const struct kernel **kernels; /* of each step that is a launch */
    struct map uses;               /* objects, by handle */
    uint64_t charged_bytes;
    struct note *note; /* of its steps, once a job has been recorded */

    bool loaded;                /* by the worker's process */
    uint64_t loaded_generation; /* if this is still the worker's */
    bool suspect;
};

extern const struct object_type prepared_type;

/* Returns a reference. */
int plan_new(struct request *request, struct queue *queue, Gpuarb__Step *const *steps, size_t count,
             struct plan **plan);

/* Has the worker's process load it, unless it has. Fails if something that it uses was lost. */
int plan_load(struct plan *plan, struct reason *why);

/*
 * Returns a reference to a summary of the steps for the flight recorder, or NULL when out of
 * memory. times has a span for each step, or is NULL.
 */
struct note *plan_note(struct plan *plan, const struct span *times);

request_handler plan_handle_prepare;
