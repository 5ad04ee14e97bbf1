/* What all the runs of a trace share. */
#pragma once

#include "client/lab/trace/trace.h"

enum {
    DEFAULT_MAX_WAITING = 32768, /* half of a tenant's default quota */
};

struct replay_plan {
    struct trace trace;
    struct trace *sources; /* that it was merged from, and points into */
    size_t source_count;
    uint64_t max_waiting;      /* of all queues together */
    int64_t length_ns;         /* that each source is repeated or cut to; 0: each is played once */
    uint64_t *jobs_per_repeat; /* of each queue, in one playing of its source; only with a length */
    bool discounts_waits; /* each source goes through discount_recorded_waits() as it is loaded */

    struct trace_job **jobs; /* for each queue */
    size_t *first_of_series; /* a place in numbers */
    uint32_t *numbers;       /* of each series' jobs, in their queue */
    size_t *contexts;        /* of each queue: 0 for the worker that any client gets */
    bool linked;             /* some job comes after one of another queue */
};

struct job_place {
    size_t queue, number;
};

/* Once the trace is read. Free the plan whatever comes back. */
int plan_list_jobs(struct replay_plan *plan, struct reason *why);
void plan_free(struct replay_plan *plan);

/* The part of that which fills in only the contexts. */
int plan_assign_contexts(struct replay_plan *plan, struct reason *why);

/* Whether the queue's jobs were leased. A trace does not tell the gate's leases from others. */
static inline bool plan_is_gated(const struct replay_plan *plan, size_t queue)
{
    return plan->contexts[queue] > plan->trace.tenant_count;
}

/* For a plan whose trace is borrowed. */
void plan_free_lists(struct replay_plan *plan);

/* How many of its jobs each queue may have waiting. */
size_t plan_max_waiting(const struct replay_plan *plan);

struct job_place plan_find_job(const struct replay_plan *plan, const struct trace_series *series,
                               uint64_t ordinal);

/* The job that this one's `after` of that index stands for. */
struct job_place plan_prerequisite(const struct replay_plan *plan, const struct trace_job *job,
                                   size_t index);

/* Puts the queue's name before the reason, unless it starts with it. */
void plan_blame_queue(struct reason *why, const struct trace_queue *queue);

/* Whether any job has a receipt. A trace without receipts has to be simulated to get results. */
bool trace_has_receipts(const struct trace *trace);
