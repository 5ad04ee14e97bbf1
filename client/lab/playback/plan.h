/*
 * A plan is a trace together with how often and how fast to play it, and a GPU context for each
 * queue. Every run of the trace, live or simulated, reads the same plan.
 */
#pragma once

#include "client/lab/trace/trace.h"

enum {
    DEFAULT_MAX_WAITING = 32768, /* half of a tenant's default quota */
};

/* --for plays a queue's series in `count` laps. The queue's job_count is that of all laps. */
struct laps {
    int64_t count, length_ns;
};

struct replay_plan {
    struct trace trace;
    /* The traces that were merged into `trace`, which points into them. */
    struct trace *sources;
    size_t source_count;
    uint64_t max_waiting; /* the most unfinished jobs that all queues together may have */
    int64_t length_ns;    /* each source is repeated or cut to this length; 0: each plays once */
    struct laps *laps;    /* by queue; NULL without length_ns */
    double speed;         /* releases come this many times as fast; 0 means 1 */
    bool claims_must_fit; /* the user has changed a budget or CUs; see claims.h */
    bool summary_only;    /* no job's own result is needed after the run */
    /* Whether loading subtracts recorded waits; see simulator/recorded_waits.h. */
    bool discounts_waits;

    size_t *first_of_series; /* by series: how many jobs all earlier series have, in all laps */
    bool *awaited;           /* by series: whether a later series or a chain needs its results */
    size_t *contexts;        /* by queue: its GPU context; 0 is the named, shared context */
    bool linked;             /* whether any job depends on a job of another queue */
};

struct planned_job {
    const struct trace_series *series;
    int64_t lap, ordinal;
};

/* Sets each job_count to the jobs of all laps, after cutting the counts that surely end early. */
void plan_count_jobs(struct replay_plan *plan);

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

/* Whether a recording declared the queue, which was then open for only a part of the trace. */
static inline bool plan_is_recorded(const struct replay_plan *plan, size_t queue)
{
    return plan->trace.header.origin && plan->trace.queues[queue].client;
}

static inline struct laps plan_laps(const struct replay_plan *plan, size_t queue)
{
    return plan->laps ? plan->laps[queue] : (struct laps){ .count = 1 };
}

static inline uint64_t plan_jobs_per_lap(const struct replay_plan *plan, size_t queue)
{
    return plan->trace.queues[queue].job_count / (uint64_t)plan_laps(plan, queue).count;
}

/* Frees only the lists, for a plan that borrows its trace. */
void plan_free_lists(struct replay_plan *plan);

/* Returns how many unfinished jobs each queue may have at once. */
size_t plan_max_waiting(const struct replay_plan *plan);

/* Returns a number below the trace's job_count that no other job has. */
size_t plan_job_index(const struct replay_plan *plan, struct planned_job job);

/* Returns the job's release by the trace, at the plan's speed. */
int64_t plan_release_ns(const struct replay_plan *plan, struct planned_job job);

/* Returns the latest time at which the job may be released, or NEVER. */
int64_t plan_until_ns(const struct replay_plan *plan, struct planned_job job);

/* Returns the job that entry `index` of the given job's `after` list refers to. */
struct planned_job plan_prerequisite(const struct replay_plan *plan, struct planned_job job,
                                     size_t index);

/* Prefixes the reason with the queue's name, unless the reason already starts with that name. */
void plan_blame_queue(struct reason *why, const struct trace_queue *queue);

/* Whether any job has a receipt. A trace without receipts has to be simulated to get results. */
bool trace_has_receipts(const struct trace *trace);
