/* The outcomes and times of a trace's jobs, from its receipts or else from a simulation. */
#pragma once

#include "client/lab/playback/plan.h"
#include "core/policy/policy.h"
#include "core/priority.h"

#define NO_QUEUE SIZE_MAX
#define RESERVED_PRIORITY (PRIORITY_MAX + 1)

/* A job that completed or was skipped. A skipped job starts and ends at its deadline. */
struct past_job {
    const struct trace_series *series;
    int64_t release_ns, start_ns, end_ns;
    int64_t deadline_ns; /* 0: none */
    enum trace_outcome outcome;
    bool over_budget;    /* it needed more than was left of its reservation's budget */
    int64_t reserved_ns; /* how much of its work a budget covered */
};

/* What a job did itself between its start and its end. */
struct past_work {
    int64_t running_ns, transfers_ns, idle_ns;
};

struct history {
    const struct replay_plan *plan; /* only its trace and contexts are sure to be set */
    const struct trace *trace;
    struct past_job *jobs; /* sorted by release */
    size_t count;
    bool preemption; /* whether lower contexts were preemptible */
    bool simulated;
};

/* Both functions borrow the plan. The caller frees history->jobs even if they fail. */
int history_from_receipts(struct history *history, struct replay_plan *plan, struct reason *why);
int history_from_simulation(struct history *history, struct replay_plan *plan, const char *policy,
                            bool preemption, struct reason *why);

struct queue_stats {
    uint64_t jobs, misses;
    int64_t median_ns, worst_ns; /* latencies; worst_ns is that of `worst` */
    /* The slowest miss, or else the slowest job; NULL without jobs. It points into the history. */
    const struct past_job *worst;
};

/*
 * Computes the statistics of each of the trace's queues. With `settled`, leaves out the first job
 * of a periodic queue, because the arbiter can only anticipate the releases that follow the first.
 */
int history_stats(const struct history *history, bool settled, struct queue_stats *stats,
                  struct reason *why);

/* The policy under which the jobs ran. */
const struct policy *history_policy(const struct history *history);

/*
 * Ranks the job as that policy did, as far as a trace shows. A job that exceeded its budget has the
 * rank with which it then waited. Compare with rank_compare().
 */
struct rank past_job_rank(const struct history *history, const struct past_job *job);

/*
 * Takes the times from the job's receipt or, failing that, from its steps. The times are scaled
 * down if they exceed the span from the job's start to its end.
 */
struct past_work past_job_work(const struct history *history, const struct past_job *job);

bool history_share_device(const struct trace *trace, size_t queue, size_t other);
bool history_share_context(const struct history *history, size_t queue, size_t other);
int64_t past_job_priority(const struct trace *trace, const struct past_job *job);

static inline int64_t past_job_latency(const struct past_job *job)
{
    return job->end_ns - job->release_ns;
}

static inline bool past_job_missed(const struct past_job *job)
{
    return job->outcome != TRACE_OK;
}
