/* The text and JSON output of `gpuarbctl status`. The commands that change a queue use it too. */
#pragma once

#include <stdio.h>

#include "base/json_writer.h"
#include "client/ctl/snapshot.h"
#include "client/ctl/table.h"
#include "core/contract.h"

enum {
    QUEUE_WARNINGS_MAX = 4,
};

int status_print_text(const struct snapshot *snapshot, FILE *out, struct reason *why);
int status_print_contracts(const Gpuarb__Adjusted *adjusted, FILE *out, struct reason *why);
void status_print_json(const struct snapshot *snapshot, FILE *out);
void status_print_adjusted_json(const Gpuarb__Adjusted *adjusted, FILE *out);

/* What the files that write the output share. */
void status_add_term(struct table *table, const struct contract_term *term, int64_t value);
int status_print_runs(const struct snapshot *snapshot, FILE *out, struct reason *why);
int status_print_classes(const struct snapshot *snapshot, FILE *out, struct reason *why);
void status_put_classes(struct json_writer *json, const Gpuarb__Status *status);
void status_put_runs(struct json_writer *json, Gpuarb__RunStatus *const *runs, size_t count);

/* The parts of the output that `gpuarbctl top` also shows. */
void status_print_title(const Gpuarb__Status *status, FILE *out);
int status_print_processes(const struct snapshot *snapshot, FILE *out, struct reason *why);
void status_put_processes(struct json_writer *json, const struct gpu_processes *processes);

/* The parts that `gpuarbctl restart` also shows. In JSON, a NULL restart is null. */
int status_print_restart(const Gpuarb__PendingRestart *restart, FILE *out, struct reason *why);
void status_put_restart(struct json_writer *json, const Gpuarb__PendingRestart *restart);

/* Converts a query's result to an exit status. If no daemon was found, adds advice to why. */
int status_exit(int result, struct reason *why);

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

/* The memory of gated programs, which `top` shows too. */
int status_print_memory(const struct snapshot *snapshot, FILE *out, struct reason *why);
void status_put_memory(struct json_writer *json, const Gpuarb__Status *status);
