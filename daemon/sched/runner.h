/*
 * A runner stands for one GPU context and the process that launches work in it: either a worker, or
 * a program that has its own context on the device. Every queue belongs to one runner.
 */
#pragma once

#include <sys/types.h>

#include "daemon/state/device.h"
#include "daemon/state/note.h"

struct job;
struct occupant;
struct queue;
struct runner;

/* What only the runner can tell the flight recorder about a job. */
struct job_details {
    uint8_t flags;              /* JOB_FLAG() bits */
    uint32_t launches;          /* by the job's queue, since the previous call */
    struct note *steps, *after; /* references, or NULL */
};

/* hosted/dispatch.c implements these for workers, and lease/program_runner.c for programs. */
struct runner_ops {
    /* The arbiter has admitted the queue, which holds a reference to its runner until detach(). */
    void (*attach)(struct queue *queue);
    void (*detach)(struct queue *queue);

    /* Carries out a decision of the arbiter. For ACTION_END it must call job_conclude(). */
    void (*act)(struct job *job, enum action action);

    /* Sends scheduled.wanted, and whether to poll, to the process that has the context. */
    void (*configure)(struct runner *runner);

    /* These fill in the runner's part of `gpuarbctl status` and of the flight recorder's entry. */
    void (*describe_queue)(struct queue *queue, Gpuarb__QueueStatus *status);
    struct job_details (*describe_job)(struct job *job);

    /* Optional. The queue is about to close, and its jobs to be cancelled. */
    void (*close)(struct queue *queue);

    /* Optional. The queue has new terms. This may add to its warning. */
    void (*take_terms)(struct queue *queue);
};

struct runner {
    const struct runner_ops *ops;
    struct tenant *tenant; /* a reference */
    struct device *device;
    struct list in_device;
    struct list queues;
    unsigned polled_queues, busy_polled_queues;
    pid_t pid; /* 0 while no process has the context, or if the daemon cannot see that process */
    struct arbiter_context scheduled;
    struct reason unsettable;  /* why the time slice cannot be set, while it cannot */
    struct occupant *occupant; /* NULL unless the runner takes part in swapping */
    int64_t scheduled_ns;      /* when one of its jobs was last granted, held or ended */
};

void runner_init(struct runner *runner, const struct runner_ops *ops, struct tenant *tenant,
                 struct device *device, const char *unsettable);
void runner_destroy(struct runner *runner);

/* Returns the runner of the tenant's process on that device, or NULL. */
struct runner *runner_find(const struct device *device, const struct tenant *tenant, pid_t pid);

/* Tells the arbiter that the process cannot set its time slice, and keeps the reason for status. */
void runner_slice_unsettable(struct runner *runner, const char *reason);

/* Passes the arbiters' decisions to the runners. Returns when to call again at the latest. */
int64_t runners_dispatch(struct daemon *daemon);

/*
 * Explains the runner's time slice for status. The text is empty if the device has no time slices.
 */
const char *runner_explain_slice(const struct runner *runner);
