/* The two faces of `gpuarbctl status`, which the commands that change a queue show too. */
#pragma once

#include <stdio.h>

#include "core/cu_set.h"
#include "proto/gpuarb.pb-c.h"

int status_print_text(const Gpuarb__Status *status, FILE *out, struct reason *why);
int status_print_contract(Gpuarb__QueueStatus *queue, FILE *out, struct reason *why);
void status_print_json(const Gpuarb__Status *status, FILE *out);
void status_print_adjusted_json(const Gpuarb__Adjusted *adjusted, FILE *out);

/* Requires the parts that printing relies on. queue may be NULL. */
int status_check_queue(const Gpuarb__QueueStatus *queue, struct reason *why);

/* The exit status for a query's result. Adds advice to why if no daemon was there. */
int status_exit(int result, struct reason *why);

/* Whether the queue's launches are longer than another's reservation allowed for, and a note if so.
 */
bool status_blocking_note(const Gpuarb__Status *status, const Gpuarb__QueueStatus *queue,
                          struct reason *note);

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
