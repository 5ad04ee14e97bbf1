/*
 * A run is all the processes under one `gpuarbctl run`. They name it by a random id when they
 * connect. A run is private to its tenant: the same id in another tenant is another run.
 */
#pragma once

#include "daemon/state/adjustment.h"
#include "daemon/state/tenant.h"
#include "proto/contract_message.h"

enum {
    /* Beyond these, the run that has been longest idle is discarded. */
    TENANT_IDLE_RUNS_MAX = 64, /* not counting the hidden runs of the tenant's classes */
    IDLE_RUNS_MAX = 32 * TENANT_IDLE_RUNS_MAX, /* tenants of jobs and pods come without end */
};

/* What the first connection says about its run. */
struct run_description {
    struct subject subject; /* subject.name is the id, which is a secret of the run's processes */
    char name[NAME_MAX_BYTES + 1];
    struct contract contract;
    pid_t leader_pid; /* of the process that `gpuarbctl run` became, in its own pid namespace */
    bool is_class;    /* see class_run.h; subject.name is then the class's name */
};

/*
 * Connections and queues refer to their run. So does the leader, once the run has had a queue, so
 * that the run keeps its reservation and its CUs between two short-lived processes. Without
 * references the run holds nothing on a device. Without pins as well it is idle, and the daemon
 * only remembers its debts.
 */
struct tenant_run {
    struct daemon *daemon;
    struct tenant *tenant; /* NULL while the run is idle */
    struct list in_daemon; /* in runs or in idle_runs */
    unsigned refs, pins;
    unsigned open_queues, memory_users;
    uint64_t number; /* the id that status shows */
    struct subject subject;
    char name[NAME_MAX_BYTES + 1];
    struct contract contract;      /* as given to `gpuarbctl run`, and then adjusted */
    struct adjustment *adjustment; /* or NULL */

    bool is_class;

    pid_t leader_pid;
    bool leader_sought;
    struct run_leader *leader;

    struct rank_set ranks;

    struct arbiter_group *on_device[]; /* NULL until the run's first queue there */
};

/* Returns a reference to the tenant's run with that id, or NULL when out of memory. */
struct tenant_run *run_get(struct tenant *tenant, const struct run_description *description);
struct tenant_run *run_ref(struct tenant_run *run);
void run_unref(struct tenant_run *run); /* accepts NULL */

/*
 * A pin keeps the run and its memory limit, but not its reservation, its minimum or its CUs. It is
 * for what can outlive the run's processes, such as a buffer that another process has imported.
 */
struct tenant_run *run_pin(struct tenant_run *run);
void run_unpin(struct tenant_run *run); /* accepts NULL */

/* Returns NULL unless the run's group on that device is open. */
static inline struct arbiter_group *run_group(const struct tenant_run *run, size_t device)
{
    return run->on_device[device] && run->on_device[device]->arbiter ? run->on_device[device]
                                                                     : NULL;
}

int run_open_group(struct tenant_run *run, size_t device, struct reason *why);

/* Whether the run has used some device since it was last idle, and is not hidden. Only such a
 * run is shown. */
bool run_has_begun(const struct tenant_run *run);

static inline bool run_is_paused(const struct tenant_run *run)
{
    return run && run->adjustment && run->adjustment->pause == PAUSE_PAUSED;
}

/* Fills *message, which then points into the run and to *mask, and returns it. */
Gpuarb__Contract *run_describe_contract(struct tenant_run *run, Gpuarb__Contract *message,
                                        Gpuarb__CuMask *mask);

/* Changes the terms on all devices, or on none. The caller amends the run's queues. */
int run_amend(struct tenant_run *run, const struct contract *contract, struct reason *why);

/* Looks for the leader among this member of the run and its ancestors. */
void run_watch_leader(struct tenant_run *run, pid_t member);

/* Drops the leaders' references. With a NULL tenant, this applies to all tenants. */
void runs_release_leaders(struct daemon *daemon, const struct tenant *tenant);

void runs_rename_tenant(struct daemon *daemon, const char *from, const char *to);
void runs_free_idle(struct daemon *daemon);
