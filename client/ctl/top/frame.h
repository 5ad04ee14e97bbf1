/* A frame is one update of `gpuarbctl top`: the difference between two snapshots. */
#pragma once

#include <stdio.h>

#include "client/status/snapshot.h"

struct frame_activity {
    int64_t used_ns;
    uint64_t jobs, misses;
    uint64_t timed; /* the jobs that ran to their end; the times below cover only these */
    int64_t wait_mean_ns, run_mean_ns;
    int64_t wait_p99_ns; /* the histogram bound that 99% of the waits are within, or NEVER */
};

struct queue_row {
    const Gpuarb__QueueStatus *queue;
    struct frame_activity activity;
    int64_t held_ns;
    uint64_t memory_bytes;
};

struct tenant_row {
    const char *name;
    uint32_t device;
    struct frame_activity activity;
    uint64_t memory_bytes;
};

/* A run's use includes that of its processes that ended between the two snapshots. */
struct run_row {
    const Gpuarb__RunStatus *run;
    uint32_t device;
    int64_t used_ns;
};

enum sort_key {
    SORT_GPU,
    SORT_WAIT,
    SORT_MISSES,
    SORT_MEMORY,
    SORT_PRIORITY,
    SORT_NAME,
    SORT_KEYS,
};

extern const char *const sort_key_names[SORT_KEYS];

/* A frame points into the later snapshot, which must outlive it. */
struct frame {
    const struct snapshot *snapshot;
    int64_t span_ns;
    struct queue_row *queues;
    size_t queue_count;
    struct tenant_row *tenants; /* a row for each device that a tenant used or has memory on */
    size_t tenant_count;
    struct run_row *runs; /* a row for each device that a run has ever used */
    size_t run_count;
};

/*
 * If earlier is NULL or comes from another daemon, the frame covers the time since the daemon
 * started. Free the frame even after a failure.
 */
int frame_make(struct frame *frame, const Gpuarb__Status *earlier, const struct snapshot *later,
               struct reason *why);
void frame_sort(struct frame *frame, enum sort_key key);
void frame_free(struct frame *frame);

int frame_print_text(const struct frame *frame, FILE *out, struct reason *why);
void frame_print_json(const struct frame *frame, FILE *out);
