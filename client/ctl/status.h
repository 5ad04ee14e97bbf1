/* The two faces of `gpuarbctl status`, which the commands that change a queue show too. */
#pragma once

#include <stdio.h>

#include "base/json_writer.h"
#include "client/ctl/snapshot.h"
#include "core/cu_set.h"

enum {
    QUEUE_WARNINGS_MAX = 4,
};

int status_print_text(const struct snapshot *snapshot, FILE *out, struct reason *why);
int status_print_contract(Gpuarb__QueueStatus *queue, FILE *out, struct reason *why);
void status_print_json(const struct snapshot *snapshot, FILE *out);
void status_print_adjusted_json(const Gpuarb__Adjusted *adjusted, FILE *out);

/* Parts that top shows too. */
void status_print_title(const Gpuarb__Status *status, FILE *out);
int status_print_processes(const struct snapshot *snapshot, FILE *out, struct reason *why);
void status_put_processes(struct json_writer *json, const struct gpu_processes *processes);

/* The exit status for a query's result. Adds advice to why if no daemon was there. */
int status_exit(int result, struct reason *why);

/*
 * Whether the queue's launches are longer than another's reservation allowed for, and a note if so.
 * A reservation does not wait for the launches of a preemptible queue.
 */
bool status_blocking_note(const Gpuarb__Status *status, const Gpuarb__QueueStatus *queue,
                          struct reason *note);

/* That note and all else that the queue's user should know. Returns how many. */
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

/* Only jobs that ran to their end have times. */
static inline bool status_has_times(const Gpuarb__QueueStatus *queue)
{
    return queue->ok + queue->late > 0 && queue->wait && queue->gpu;
}

/* Those that have ended, in whatever way. */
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
