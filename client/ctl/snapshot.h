/* What gpuarbd and the drivers say at one moment: the input of status, top and metrics. */
#pragma once

#include "client/ctl/processes/processes.h"
#include "proto/wire.h"

/* Starts zeroed. */
struct snapshot {
    const Gpuarb__Status *status; /* NULL unless all of it was taken */
    struct gpu_processes processes;
    struct arena arena;
};

/* socket is as for query_status(). Free the snapshot whatever comes back. */
int snapshot_take(struct snapshot *snapshot, const char *socket, struct reason *why);
void snapshot_free(struct snapshot *snapshot);

/* Requires the parts that printing relies on. queue may be NULL. */
int status_check_queue(const Gpuarb__QueueStatus *queue, struct reason *why);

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

/* By the first bound that each is within; 0 for a bucket that the daemon did not send. */
static inline uint64_t totals_waits(const Gpuarb__Totals *totals, size_t bucket)
{
    return bucket < totals->n_waits ? totals->waits[bucket] : 0;
}
