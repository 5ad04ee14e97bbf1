/* The part of arbiter.h for jobs, from their release to their finish. */
#pragma once

#include "core/arbiter/queue.h"
#include "core/policy/policy.h"

/* How long a job has waited, while it was granted, behind the launches of held jobs. */
struct blocking {
    int64_t ns;
    int64_t since_ns; /* the instant from which a further wait counts */
    uint64_t by;      /* the id of the queue whose launch that was */
    bool in_flight;   /* that launch has not ended yet */
};

struct arbiter_edge {
    struct arbiter_job *prerequisite; /* NULL once the prerequisite has ended */
    uint64_t alias; /* stands for the label of a prerequisite of another client; otherwise 0 */

    struct arbiter_job *dependant;
    struct heap_node in_dependants;
};

/* See timeouts.c. */
struct job_timeout {
    int64_t counted_ns;
    int64_t launch_age_ns; /* the part of that time since one of the job's launches last ended */
    double rate;           /* the fraction of the time since the last decision that counts */
    bool was_overtaken;    /* a later job of its context has ended, while its launch has not */
};

struct arbiter_job {
    uint64_t id;
    uint64_t label; /* identifies the job in its dependants' `failed_prerequisite` */
    struct arbiter_queue *queue;
    int64_t release_ns;
    int64_t deadline_ns; /* an instant, or NEVER */

    /* If has_priority or has_cus is false, the job takes that term from its queue. */
    bool has_priority;
    int32_t priority;
    bool has_cus;
    struct cu_set cus;
    struct arbiter_edge *after;
    size_t after_count;

    /* The job is held and its drain has timed out, so most jobs no longer wait for it. */
    bool drain_expired;
    bool unstoppable; /* once started, the job runs to its end even if it is held */

    /* The caller may read these. */

    /* grant.cus are the CUs last granted, or else those that the job would get. */
    struct grant grant;
    int64_t grant_ns; /* of the first grant */
    bool handed;      /* the job has been handed to a runner */
    bool started;
    enum outcome recall; /* why its runner should give it up */
    enum outcome outcome;
    uint64_t failed_prerequisite; /* the label of the prerequisite whose failure ended the job */
    int64_t used_ns, longest_ns;  /* its total use, and its longest launch */
    int64_t gaps_ns;              /* see arbiter_note_gaps() */
    int64_t held_ns;
    uint64_t held_by; /* the id of the last queue that held it, or whose launch delayed it more */

    int64_t postponed_ns;  /* ranks the job in place of its deadline, if it is later */
    struct rank base_rank; /* from the policy */
    struct rank rank; /* base_rank, or a better rank inherited from a job that waits for this job */
    struct heap dependants; /* edges, by the dependant's rank */
    struct list in_queue, in_granted, in_draining, in_undrained, in_actions, in_stale,
        in_considered;
    struct heap_node in_ready, in_backlog, in_expiring;
    size_t unmet;         /* the number of prerequisites that have not ended */
    unsigned pending;     /* a bit for each action that arbiter_next() has yet to return */
    struct cu_set fitted; /* its CUs, moved off other queues' partitions */
    uint64_t fitted_epoch;
    bool whole_device;
    bool lends_by_edges; /* it has a prerequisite that is not simply ahead of it in its queue */
    bool chosen;         /* the current decision will grant it */
    bool leading;        /* it is its queue's first granted job */
    bool awaits_grant;
    bool overdue;
    struct job_timeout timeout;
    int64_t draining_since_ns;
    bool was_held;       /* false while it is draining only because it started on a pregrant */
    int64_t draining_ns; /* how long it has had the GPU since it last lost a grant */
    struct blocking blocking;
};

/* Whether the last decision granted a job that outranks this job, and not merely had its turn. */
bool arbiter_is_outranked(const struct arbiter_job *job);

/*
 * Turns a job's own CU count or mask (NULL for none) into a set. Refuses and warns as
 * arbiter_open_queue() does.
 */
int arbiter_place_job(const struct arbiter_queue *queue, uint32_t count, const struct cu_set *mask,
                      struct cu_set *cus, struct reason *why);

/*
 * Job ids must rise from one release to the next. A job may be named as a prerequisite only until
 * its ACTION_END has been taken.
 */
void arbiter_release(struct arbiter_job *job, int64_t now);

/* The outcome that a job which did not run to its end passes to other clients' jobs. */
static inline enum outcome arbiter_outcome_for_others(const struct arbiter_job *job)
{
    return job->outcome == OUTCOME_CANCELLED && job->queue->abandoned ? OUTCOME_FAILED
                                                                      : job->outcome;
}

/* Ends the job if no runner has it, and otherwise recalls it from its runner. */
void arbiter_cancel(struct arbiter_job *job);

/* Cancels the queue's jobs. Returns their number, without the jobs that were already ending. */
uint64_t arbiter_cancel_all(struct arbiter_queue *queue);

/*
 * Reports from runners. A job's last usage must come before its finish. arbiter_take_back() is for
 * an unstarted job whose runner has gone.
 */
void arbiter_started(struct arbiter_job *job);
void arbiter_used(struct arbiter_job *job, const struct usage *reported);
void arbiter_finish(struct arbiter_job *job, enum outcome outcome);
void arbiter_take_back(struct arbiter_job *job);

/* Reports when a job that ran to its end was on the device. Call this just before its finish. */
void arbiter_completed(struct arbiter_job *job, int64_t start_ns, int64_t end_ns);

/*
 * Charges the job for time in which it kept others off the device without using it. That time
 * counts against its budget or its share, but not against caps.
 */
void arbiter_idled(struct arbiter_job *job, int64_t idle_ns, int64_t now);

/*
 * Charges the job for idle time between its own launches, as arbiter_idled() does. The gaps also
 * count towards the job's length, by which time slices are chosen.
 */
void arbiter_note_gaps(struct arbiter_job *job, int64_t gaps_ns, int64_t now);

/*
 * These are for a job that lasts as long as its program keeps launching. The first gives the job a
 * new deadline. The second keeps the deadline, but ranks the job as if it were due at due_ns.
 */
void arbiter_renew_deadline(struct arbiter_job *job, int64_t deadline_ns);
void arbiter_postpone(struct arbiter_job *job, int64_t due_ns);

/* Like arbiter_started(), for a job that may have started on a pregrant. */
void arbiter_start_pregranted(struct arbiter_job *job, int64_t start_ns, int64_t now);
