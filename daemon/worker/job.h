/*
 * A job in the worker. The launcher (core/pacing/launcher.h) decides what to launch and when; the
 * functions here are the launcher's callbacks that turn its pieces into back-end operations.
 */
#pragma once

#include "daemon/link/link.h"
#include "daemon/worker/loaded_plan.h"

struct worker_job {
    struct paced_job paced;
    uint64_t queue;
    struct loaded_plan *loaded;
    bool prepared;       /* the plan outlives the job */
    struct graph *graph; /* set by worker_job_prepare_graph() */

    int error; /* why the job failed, or 0 */
    struct reason why;

    size_t patch_bytes;
    char patch_data[];
};

/* Returns NULL when out of memory. The job's patches are the bytes that follow the command. */
struct worker_job *worker_job_new(const struct worker_command *command, size_t patch_bytes,
                                  struct loaded_plan *loaded, struct ordered_chain *chain);

struct step_traits worker_job_describe_step(const struct paced_job *paced, size_t index);
int worker_job_find_stream(struct paced_job *paced, enum stream_use use,
                           struct paced_stream **stream);
bool worker_job_prepare_graph(struct paced_job *paced, struct paced_stream *stream);
int worker_job_submit(struct paced_job *paced, struct paced_stream *stream,
                      const struct piece *piece, const struct pending_piece *pending);

/* The priority by which driver calls that stall the context wait. A reservation is above all. */
static inline int32_t worker_job_priority(const struct paced_job *paced)
{
    return paced->grant.budget_ns == NEVER ? paced->grant.rank.priority : INT32_MAX;
}
