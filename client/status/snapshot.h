/* The daemon's status and the drivers' process lists: the input of status, top and metrics. */
#pragma once

#include "client/status/processes/processes.h"
#include "proto/wire.h"

/* Zero the struct before passing it to snapshot_take(). */
struct snapshot {
    const Gpuarb__Status *status; /* NULL unless snapshot_take() succeeded */
    struct gpu_processes processes;
    struct arena arena;
};

/* socket is passed to query_status(). Free the snapshot even after a failure. */
int snapshot_take(struct snapshot *snapshot, const char *socket, struct reason *why);
void snapshot_free(struct snapshot *snapshot);

/* Fails if the queue is NULL, or lacks a submessage that printing relies on. */
int status_check_queue(const Gpuarb__QueueStatus *queue, struct reason *why);
int status_check_run(const Gpuarb__RunStatus *run, struct reason *why);

static inline uint64_t totals_ended(const Gpuarb__Totals *totals, Gpuarb__Outcome outcome)
{
    return outcome < totals->n_ended ? totals->ended[outcome] : 0;
}

static inline uint64_t totals_jobs(const Gpuarb__Totals *totals)
{
    uint64_t jobs = 0;

    for (size_t i = 0; i < totals->n_ended; i++)
        jobs += totals->ended[i];
    return jobs;
}

static inline uint64_t totals_misses(const Gpuarb__Totals *totals)
{
    return totals_ended(totals, GPUARB__OUTCOME__OUTCOME_LATE) +
           totals_ended(totals, GPUARB__OUTCOME__OUTCOME_SKIPPED);
}

/*
 * Returns one bucket of the histogram of waits, which is not cumulative. A bucket that the daemon
 * did not send counts as 0.
 */
static inline uint64_t totals_waits(const Gpuarb__Totals *totals, size_t bucket)
{
    return bucket < totals->n_waits ? totals->waits[bucket] : 0;
}
