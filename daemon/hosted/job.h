/* A hosted job is a run of a plan in a worker. Submit brings its own steps; Start names a plan. */
#pragma once

#include "daemon/hosted/plan.h"
#include "daemon/sched/job.h"

struct hosted_job {
    struct job job;
    struct plan *plan;

    /* For the flight recorder: each prerequisite's number, and the connection that gave it. */
    uint64_t *after, *after_connections;
    bool has_imports;
    size_t after_count;
    char *patches;
    size_t patch_bytes;

    struct span *step_spans; /* NULL unless the client asked for step times */
    size_t steps_timed;
};

static inline struct hosted_job *hosted_job_of(struct job *job)
{
    return container_of(job, struct hosted_job, job);
}

request_handler hosted_job_handle_submit;
request_handler hosted_job_handle_start;

/*
 * Call for any refused request. If it was a Submit or a Start, later jobs that depend on its job
 * will fail. Returns true if the client has been sent the refusal, in a receipt.
 */
bool hosted_job_refuse(struct request *request, int error);

/* For ACTION_END: sends the receipt and frees the job. */
void hosted_job_end(struct hosted_job *hosted);

struct job_details hosted_job_describe(struct job *job);
