/* What queues and tenants have done. A tenant's ledger outlives it, so its totals only grow. */
#pragma once

#include "core/arbiter/arbiter.h"
#include "daemon/state/daemon.h"

enum {
    WAIT_BOUNDS = 16,
    UNUSED_STATS_MAX = 1024, /* past this, the one longest unused is forgotten */
};

extern const int64_t wait_bounds_ns[WAIT_BOUNDS];

/* Of jobs that have ended. The times are of those that ran to their end. */
struct job_counts {
    uint64_t ended[OUTCOME_COUNT];
    int64_t wait_ns, run_ns;
    uint64_t waits[WAIT_BOUNDS + 1]; /* by the first bound that each is within */
};

struct tenant_stats {
    struct list in_daemon; /* by when it was opened or last fell dormant */
    char name[NAME_MAX_BYTES + 1];
    struct tenant *tenant; /* NULL while it is dormant */
    struct {
        struct job_counts counts;
        int64_t used_ns; /* before its present tenant came */
        struct saved_usage
            saved_usage; /* so that to connect anew is no way round a cap or a weight */
    } on_device[];
};

void job_counts_add(struct job_counts *counts, enum outcome outcome, int64_t wait_ns,
                    int64_t run_ns);

/* Gives the tenant the ledger of its name, old or new. Returns 0 or -ENOMEM. */
int tenant_stats_open(struct daemon *daemon, struct tenant *tenant);
void tenant_stats_close(struct daemon *daemon, struct tenant *tenant);
int64_t tenant_stats_used_ns(const struct tenant_stats *stats, size_t device);

void tenant_stats_free_all(struct daemon *daemon);
