/* A job, from the request that brings it to its receipt. */
#pragma once

#include "daemon/hosted/plan.h"

struct job {
    struct arbiter_job scheduled;
    struct queue *queue;
    struct plan *plan; /* NULL for a lease */
    uint64_t number;   /* the client's */
    uint64_t charged_bytes;
    bool unreceipted; /* its client hears of its end some other way */

    uint64_t *after; /* as the client gave them */
    size_t after_count;
    char *patches;
    size_t patch_bytes;

    struct span span;
    struct span *step_spans; /* NULL unless they were asked for */
    size_t steps_timed;
    struct job_progress recorded; /* in instalments */
    int error;
    char *reason;
};

static inline struct job *job_of(struct arbiter_job *scheduled)
{
    return container_of(scheduled, struct job, scheduled);
}

request_handler hosted_job_handle_submit;
request_handler hosted_job_handle_start;
request_handler job_handle_cancel;

/* A release that the terms put before oldest_ns counts as now. */
int job_accept_lease(struct queue *queue, const Gpuarb__Job *terms, int64_t oldest_ns,
                     struct job **job, struct reason *why);

/* Notes a refused job, for those that come after it. True if it sent the refusal as a receipt. */
bool job_refuse(struct request *request, int error);
void job_refuse_by_receipt(struct client *client, uint64_t number, int error, struct reason *why);

/* The caller has made it plausible. */
void job_take_usage(struct job *job, const struct usage *usage);

/* The first cause given is the one that its receipt will have. */
void job_set_error(struct job *job, int error, const char *reason);

/* The arbiter has let it go: sends the receipt and frees it. */
void job_conclude(struct job *job);
