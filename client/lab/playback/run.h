/* A run is one playing of a plan, live or simulated. It holds the result of every job. */
#pragma once

#include <gpuarb.h>
#include <stdatomic.h>

#include "client/lab/playback/plan.h"
#include "client/lab/playback/quantiles.h"

enum {
    CU_SETS_KEPT = 8,
};

#define HELD_BY_OUTSIDER UINT32_MAX

/* Times count from the trace's start. */
struct job_result {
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
    /* Never released, because its loop or --for ended first; no other field is valid. */
    bool omitted;
};

static inline bool job_was_finished(const struct job_result *result)
{
    return result->outcome == GPUARB_OK || result->outcome == GPUARB_LATE;
}

/* Statistics over the job results of one queue. */
struct summary {
    uint64_t jobs;
    uint64_t outcomes[GPUARB_FAILED + 1];
    bool has_deadlines;
    uint64_t misses; /* late or skipped */
    uint64_t held_back;
    struct quantiles latency; /* from release to end, over the jobs that completed */
    /* From the intended release to the submission, except for held-back jobs. */
    struct quantiles lag;
    double jobs_per_s; /* completed jobs, from the first release to the last end */
};

/* Lives in shared memory, so that the child process that plays the queue can fill it in. */
struct queue_result {
    struct job_result *jobs;
    size_t next; /* the first job that is neither released nor omitted */
    size_t released, last_released;
    atomic_size_t ended;
    struct cu_set cu_sets[CU_SETS_KEPT];

    struct gpuarb_device device;
    struct gpuarb_granted granted;
    struct reason first_failure; /* why the first job to fail did so */
    struct summary summary;      /* computed after the run */
};

struct run {
    char policy[16];
    bool preemption;
    struct queue_result *queues;
    size_t shared_bytes;
};

int run_create(struct run *run, const struct replay_plan *plan, struct reason *why);
void run_destroy(struct run *run);

int summary_compute(struct summary *summary, const struct trace_job *jobs,
                    const struct job_result *results, size_t count, struct reason *why);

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
