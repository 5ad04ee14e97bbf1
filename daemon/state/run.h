/*
 * A run is all the processes under one `gpuarbctl run`. They name it by a random id when they
 * connect. A run is private to its tenant: the same id in another tenant is another run.
 */
#pragma once

#include "daemon/state/tenant.h"

enum {
    IDLE_RUNS_MAX =
        256, /* for each tenant; beyond this, the run that is longest idle is discarded */
};

/*
 * A run is idle while nothing refers to it. The daemon keeps an idle run, because the run's next
 * process must find the state that the last one left.
 */
struct tenant_run {
    struct tenant *tenant; /* NULL while the run is idle */
    struct list in_tenant; /* in the runs or the idle_runs of the tenant's statistics */
    unsigned refs;
    char id[RUN_ID_LENGTH + 1]; /* a secret of the run's processes, so status never shows it */
    char name[NAME_MAX_BYTES + 1];
    struct contract contract;

    /* These belong to daemon/lease/ranks.c. */
    struct list ranks;
    bool spans_devices, wants_stalls;
};

/*
 * Returns a reference to the tenant's run with this id, or NULL when out of memory. The name and
 * the contract are used only if the run is new.
 */
struct tenant_run *run_get(struct tenant *tenant, const char *id, const char *name,
                           const struct contract *contract);
struct tenant_run *run_ref(struct tenant_run *run);
void run_unref(struct tenant_run *run); /* accepts NULL */

void runs_forget_idle(struct tenant_stats *stats);
