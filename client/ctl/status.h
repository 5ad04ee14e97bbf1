/* The two faces of `gpuarbctl status`. */
#pragma once

#include <stdio.h>

#include "core/cu_set.h"
#include "proto/gpuarb.pb-c.h"

int status_print_text(const Gpuarb__Status *status, FILE *out, struct reason *why);
void status_print_json(const Gpuarb__Status *status, FILE *out);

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
