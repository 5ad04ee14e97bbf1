/* A run is one playing of a plan, live or simulated. It holds the results of its jobs. */
#pragma once

#include <gpuarb.h>
#include <stdatomic.h>

#include "base/heap.h"
#include "client/lab/playback/plan.h"
#include "client/lab/playback/quantiles.h"

enum {
    CU_SETS_KEPT = 8,
    HOLDERS_KEPT = 8,
};

#define HELD_BY_OUTSIDER UINT32_MAX
#define JOB_OMITTED UINT32_MAX

/* Times count from the trace's start. */
struct job_result {
    const struct trace_series *series;
    int64_t release_ns; /* as in the trace, unless a closed loop has moved it */
    int64_t submit_ns;
    int64_t grant_ns; /* or TRACE_UNKNOWN */
    int64_t start_ns;
    int64_t end_ns; /* for a job that never started, when it was dropped */
    int64_t held_ns;
    union {
        gpuarb_job live;
        struct sim_job *simulated; /* valid until the job ends */
    } handle;
    uint32_t held_by;            /* 1 + a queue's index; 0: none */
    enum gpuarb_outcome outcome; /* 0 until the job ends */
    uint8_t cus;                 /* 1 + an index in its queue's cu_sets; 0: all, or not kept */
    bool started;
    bool held_back; /* submitted late, to stay within max_waiting */
};

static inline bool job_was_finished(const struct job_result *result)
{
    return result->outcome == GPUARB_OK || result->outcome == GPUARB_LATE;
}

/* A queue's late and skipped jobs whose receipts name one other queue of the replay. */
struct miss_tally {
    uint32_t held_by; /* as in job_result */
    uint32_t misses;
    int64_t longest_held_ns;
};

/* Statistics over the job results of one queue. */
struct summary {
    uint64_t jobs;
    uint64_t outcomes[GPUARB_FAILED + 1];
    bool has_deadlines;
    uint64_t misses;                               /* late or skipped */
    struct miss_tally missed_behind[HOLDERS_KEPT]; /* for the first queues to be named */
    uint64_t held_back;
    struct quantiles latency; /* from release to end, over the jobs that completed */
    /* From the intended release to the submission, except for held-back jobs. */
    struct quantiles lag;
    double jobs_per_s; /* completed jobs, from the first release to the last release or end */
};

/* The next job of one series. */
struct series_cursor {
    struct heap_node node;
    const struct trace_series *series;
    int64_t ordinal;
    struct series_cursor *earlier; /* the queue's previous series in the file */
};

/* Lives in shared memory, so that the child process that plays the queue can fill it in. */
struct queue_result {
    /* In the order of release. The first `summed` are in the summary, and may have been freed. */
    struct job_result *jobs;
    size_t released, summed;
    struct time_tally latencies; /* of the summed jobs */
    int64_t first_release_ns, last_end_ns;
    bool may_forget; /* only its latest result is read again */

    /* The state of release_schedule.c and of claims.c. */
    size_t next; /* how many jobs have been released or omitted */
    struct series_cursor *last_series;
    struct heap cursors; /* the series that have jobs left in this lap */
    int64_t last_planned_ns;
    bool lacks_claims;

    atomic_size_t ended;
    struct cu_set cu_sets[CU_SETS_KEPT];

    struct gpuarb_device device;
    struct gpuarb_granted granted;
    struct reason first_failure; /* why the first job to fail did so */
    struct summary summary;      /* complete after run_summarize() */
};

struct run {
    char policy[16];
    bool preemption;
    int64_t max_blocking_ns;
    bool closes_gaps; /* a job runs its steps back to back, even if it is leased */
    struct queue_result *queues;
    /*
     * By plan_job_index(): 1 + the job's index in its queue's results, JOB_OMITTED, or 0 until the
     * job is released. With summary_only, only the jobs that others depend on are entered.
     */
    uint32_t *numbers;
    bool *claims_conflict; /* see claims.h */
    size_t shared_bytes;
    struct series_cursor *cursors;
    int64_t until_ns; /* when the last loop or --for ends; 0: every job is played */
};

int run_create(struct run *run, const struct replay_plan *plan, struct reason *why);
void run_destroy(struct run *run);

/* Adds the jobs that have ended to the summary and frees their results, if nobody needs those. */
void run_forget_results(const struct replay_plan *plan, struct queue_result *queue);

/* Completes the queue's summary, once the run has ended. */
void run_summarize(const struct replay_plan *plan, struct queue_result *queue);

/* played_ns counts from the trace's start. */
void run_show_progress(const struct replay_plan *plan, const struct run *run, int64_t played_ns);

/* Adds the set to the queue's cu_sets if it is new, and returns the value for job_result.cus. */
static inline uint8_t run_intern_cus(struct queue_result *queue, const struct cu_set *cus)
{
    if (cu_set_count(cus) >= queue->device.cus)
        return 0;
    for (unsigned i = 0; i < CU_SETS_KEPT; i++) {
        if (cu_set_word_count(&queue->cu_sets[i]) == 0)
            queue->cu_sets[i] = *cus;
        if (cu_set_equal(&queue->cu_sets[i], cus))
            return (uint8_t)(i + 1);
    }
    return 0;
}
