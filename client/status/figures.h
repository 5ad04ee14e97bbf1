/* The figures and warnings that are derived from the daemon's status. */
#pragma once

#include "base/clock.h"
#include "client/status/snapshot.h"
#include "core/contract.h"

enum {
    QUEUE_WARNINGS_MAX = 4,
};

/*
 * Returns true, and fills in note, if the queue's launches are longer than the admission of another
 * queue's reservation allowed for. A reservation does not wait for the launches of a preemptible
 * queue.
 */
bool status_blocking_note(const Gpuarb__Status *status, const Gpuarb__QueueStatus *queue,
                          struct reason *note);

/* Collects the queue's warnings, including the blocking note. Returns their number. */
size_t status_warnings(const Gpuarb__Status *status, const Gpuarb__QueueStatus *queue,
                       struct reason warnings[QUEUE_WARNINGS_MAX]);

static inline const char *status_runner(const Gpuarb__QueueStatus *queue)
{
    switch (queue->asked->runner) {
    case GPUARB__RUNNER__RUNNER_WORKER:
        return "worker";
    case GPUARB__RUNNER__RUNNER_LEASE:
        return "lease";
    case GPUARB__RUNNER__RUNNER_GATE:
        return "gate";
    default:
        return "other";
    }
}

/* A daemon that sets time slices gives a reason for every queue. An older daemon gives none. */
static inline bool status_knows_slice(const Gpuarb__QueueStatus *queue)
{
    return *queue->time_slice_reason;
}

/*
 * Whether the daemon preempts on some device. It does not if it has queues there and can set the
 * time slice of none of them, as under MPS.
 */
static inline bool status_preempts(const Gpuarb__Status *status)
{
    for (size_t i = 0; i < status->n_queues; i++)
        if (status->queues[i]->time_slice_settable && status_knows_slice(status->queues[i]))
            return true;
    return !status->n_queues && status->n_devices && !*status->devices[0]->no_preemption;
}

/* An absent mask is the empty set. */
static inline struct cu_set status_cu_set(const Gpuarb__CuMask *mask)
{
    struct cu_set set = { 0 };

    for (size_t i = 0; mask && i < MIN(mask->n_words, CU_WORDS); i++)
        set.words[i] = mask->words[i];
    return set;
}

/* Only jobs that ran to their end contribute to the wait and GPU times. */
static inline bool status_has_times(const Gpuarb__QueueStatus *queue)
{
    return queue->ok + queue->late > 0 && queue->wait && queue->gpu;
}

/* Counts the jobs that have ended, with any outcome. */
static inline uint64_t status_jobs(const Gpuarb__QueueStatus *queue)
{
    return queue->ok + queue->late + queue->skipped + queue->cancelled + queue->failed;
}

static inline uint64_t status_misses(const Gpuarb__QueueStatus *queue)
{
    return queue->late + queue->skipped;
}

static inline uint64_t status_unpaced(const Gpuarb__GateStatus *gate)
{
    uint64_t calls = 0;

    for (size_t i = 0; i < gate->n_unpaced; i++)
        calls += gate->unpaced[i]->count;
    return calls;
}

static inline int64_t status_run_used_ns(const Gpuarb__RunStatus *run)
{
    int64_t total = 0;

    for (size_t i = 0; i < run->n_used_ns; i++)
        total = time_after(total, MAX(run->used_ns[i], 0));
    return total;
}

static inline bool status_has_limit(const Gpuarb__GatedMemory *memory)
{
    return memory->limit_bytes < INT64_MAX;
}
