/*
 * Statistics about ended jobs. A tenant's statistics outlive the tenant, so its totals only grow.
 */
#pragma once

#include "core/arbiter/arbiter.h"
#include "daemon/state/daemon.h"

enum {
    WAIT_BOUNDS = 16,
    UNUSED_STATS_MAX = 1024, /* beyond this, the longest unused statistics are discarded */
};

extern const int64_t wait_bounds_ns[WAIT_BOUNDS];

/* Counts of ended jobs. The times cover only the jobs that ran to their end. */
struct job_counts {
    uint64_t ended[OUTCOME_COUNT];
    int64_t wait_ns, run_ns;
    uint64_t waits[WAIT_BOUNDS + 1]; /* a histogram, with the upper bounds in wait_bounds_ns */
};

struct tenant_stats {
    struct list in_daemon; /* ordered by when the struct was created or last lost its tenant */
    char name[NAME_MAX_BYTES + 1];
    struct tenant *tenant; /* NULL while no tenant of this name exists */
    struct {
        struct job_counts counts;
        int64_t used_ns; /* used before the current tenant was created */
        /* Kept so that reconnecting does not evade a cap or a weight. */
        struct saved_usage saved_usage;
    } on_device[];
};

void job_counts_add(struct job_counts *counts, enum outcome outcome, int64_t wait_ns,
                    int64_t run_ns);

/* Gives the tenant the statistics kept under its name, or new ones. Returns 0 or -ENOMEM. */
int tenant_stats_open(struct daemon *daemon, struct tenant *tenant);
void tenant_stats_close(struct daemon *daemon, struct tenant *tenant);
int64_t tenant_stats_used_ns(const struct tenant_stats *stats, size_t device);

void tenant_stats_free_all(struct daemon *daemon);
