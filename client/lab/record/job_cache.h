/* Remembers facts about the earlier jobs of a recording, in a fixed amount of memory. */
#pragma once

#include "client/lab/trace/trace.h"
#include "proto/gpuarb.pb-c.h"
#include "proto/limits.h"

/*
 * Two direct-mapped caches about earlier jobs: the trace id of each job number, and the usual time
 * of each kind of job. Their size is fixed, so a new key can evict an old key.
 */
struct job_cache {
    struct cache_slot {
        uint64_t key;
        int64_t value;
    } ids[1 << 18], usual_ns[1 << 12];
};

/* Returns where the usual time of this kind of job is kept. For a new kind, that time is 0. */
int64_t *job_cache_usual_ns(struct job_cache *cache, uint64_t kind);

void job_cache_add_id(struct job_cache *cache, uint64_t connection, uint64_t number, int64_t id);

/* Leaves out prerequisites that ended before the recording began, or that were dropped. */
size_t job_cache_find_prerequisites(const struct job_cache *cache, uint64_t connection,
                                    const Gpuarb__Note *note, int64_t ids[AFTER_MAX]);
