/*
 * A plan is a trace that has been expanded into a list of jobs for each queue, with a GPU context
 * assigned to each queue. Every run of the trace, live or simulated, reads the same plan.
 */
#pragma once

#include "client/lab/trace/trace.h"

enum {
    DEFAULT_MAX_WAITING = 32768, /* half of a tenant's default quota */
};

struct replay_plan {
    struct trace trace;
    /* The traces that were merged into `trace`, which points into them. */
    struct trace *sources;
    size_t source_count;
    uint64_t max_waiting; /* the most unfinished jobs that all queues together may have */
    int64_t length_ns;    /* each source is repeated or cut to this length; 0: each plays once */
    uint64_t *jobs_per_repeat; /* by queue: jobs in one repeat; NULL without length_ns */
    /* Whether loading subtracts recorded waits; see simulator/recorded_waits.h. */
    bool discounts_waits;

    struct trace_job **jobs; /* by queue, then in order of release */
    size_t *first_of_series; /* by series: where its jobs start in `numbers` */
    uint32_t *numbers;       /* by series, then ordinal: the job's index in its queue */
    size_t *contexts;        /* by queue: its GPU context; 0 is the ordinary shared worker */
    bool linked;             /* whether any job depends on a job of another queue */
};

struct job_place {
    size_t queue, number;
};

/* Fills in the lists from plan->trace. Free the plan even if this fails. */
int plan_list_jobs(struct replay_plan *plan, struct reason *why);
void plan_free(struct replay_plan *plan);

/* Fills in only plan->contexts, for callers that do not need the lists of jobs. */
int plan_assign_contexts(struct replay_plan *plan, struct reason *why);

/*
 * Whether the queue's jobs were leased. All such queues count as gated, because a trace does not
 * distinguish the gate's leases from other leases.
 */
static inline bool plan_is_gated(const struct replay_plan *plan, size_t queue)
{
    return plan->contexts[queue] > plan->trace.tenant_count;
}

/* Frees only the lists, for a plan that borrows its trace. */
void plan_free_lists(struct replay_plan *plan);

/* Returns how many unfinished jobs each queue may have at once. */
size_t plan_max_waiting(const struct replay_plan *plan);

struct job_place plan_find_job(const struct replay_plan *plan, const struct trace_series *series,
                               uint64_t ordinal);

/* Returns the job that entry `index` of the given job's `after` list refers to. */
struct job_place plan_prerequisite(const struct replay_plan *plan, const struct trace_job *job,
                                   size_t index);

/* Prefixes the reason with the queue's name, unless the reason already starts with that name. */
void plan_blame_queue(struct reason *why, const struct trace_queue *queue);

/* Whether any job has a receipt. A trace without receipts has to be simulated to get results. */
bool trace_has_receipts(const struct trace *trace);
