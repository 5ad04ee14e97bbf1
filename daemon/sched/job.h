/* What hosted and leased jobs have in common, from their release to their end. */
#pragma once

#include "daemon/sched/queue.h"

/* How far a job has got, as totals since its release. */
struct job_progress {
    int64_t until_ns, used_ns, held_ns, gaps_ns;
};

struct job {
    struct arbiter_job scheduled;
    struct queue *queue;
    struct object *source; /* a reference to the queue, or to an object that holds the queue */
    uint64_t number;       /* chosen by the client */
    uint64_t charged_bytes;
    struct job_export *export; /* NULL unless the job has a token */

    struct span span;             /* when the job ran on the GPU */
    struct job_progress recorded; /* how much of the job the flight recorder already has */
    int error;
    char *reason;
    char *label; /* NULL if the client gave none */
};

/* How this layer calls the flight recorder. */
struct job_observer {
    void (*ended)(struct job *job);
    void (*progressed)(struct job *job); /* for a job that may be recorded before it ends */
    void (*request_ended)(struct job *job);
};

static inline struct job *job_of(struct arbiter_job *scheduled)
{
    return container_of(scheduled, struct job, scheduled);
}

/* Checks that the job has a number, and that no pending job of the client has the same number. */
int job_check_number(const struct client *client, const Gpuarb__Job *terms, struct reason *why);

/* Checks the number, and that the daemon still takes jobs. Call this before job_new(). */
int job_check_new(const struct client *client, const Gpuarb__Job *terms, struct reason *why);

/* Charges the tenant for a zeroed block of that size, whose first member is the job. */
int job_new(struct queue *queue, struct object *source, size_t bytes, struct job **job,
            struct reason *why);

/* Like job_new(), but charges the tenant's quotas without checking them. */
int job_new_beyond_quota(struct queue *queue, struct object *source, size_t bytes, struct job **job,
                         struct reason *why);

/* A release time before oldest_ns, or in the future, is replaced by now. */
int job_set_terms(struct job *job, const Gpuarb__Job *terms, int64_t oldest_ns, int64_t now,
                  struct reason *why);

/* Gives the job to the arbiter. After an error here or before, the caller calls job_free(). */
int job_release(struct job *job, int64_t now, struct reason *why);
void job_free(struct job *job);

/* Remembers a refused job as failed, so that later jobs which depend on it fail too. */
void job_note_refusal(struct client *client, uint64_t number);

/* Makes a runner's report plausible: nothing in it can precede earliest_ns or be in the future. */
struct usage job_clamp_usage(const struct usage *reported, int64_t earliest_ns, int64_t now);

/* Accounts for GPU time that the job has used. The caller has made the usage plausible. */
void job_take_usage(struct job *job, struct usage usage);

/* Sets the error for the job's receipt, unless the job already has an error. */
void job_set_error(struct job *job, int error, const char *reason);

/*
 * For a job that spans many requests. Records and counts the request that ran during job->span as
 * if it had been a job, and makes the job stand for the next request.
 */
void job_next_request(struct job *job, int64_t release_ns);

/* For ACTION_END, after the runner has told the client. Records, counts and frees the job. */
void job_conclude(struct job *job);

request_handler job_handle_cancel;
