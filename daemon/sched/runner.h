/*
 * A runner stands for one GPU context, and for whoever launches work in it: a worker, or a program
 * that has its own context on that device. Every queue belongs to one.
 */
#pragma once

#include <sys/types.h>

#include "core/arbiter/arbiter.h"

struct runner;

struct runner_ops {
    /* Sends scheduled.wanted to the process that has the context. */
    void (*configure)(struct runner *runner);
};

struct runner {
    const struct runner_ops *ops;
    struct tenant *tenant; /* its owner holds the reference */
    struct device *device;
    struct list in_device;
    struct list queues;
    pid_t pid; /* 0 while no process has the context, or if the daemon cannot see that process */
    struct arbiter_context scheduled;
    struct reason unsettable; /* why its time slice cannot be set, unless it can */
};

void runner_init(struct runner *runner, const struct runner_ops *ops, struct tenant *tenant,
                 struct device *device, const char *unsettable);
void runner_destroy(struct runner *runner);

/* The runner has set its time slice and read it back; or it cannot, for this reason. */
void runner_slice_applied(struct runner *runner, int64_t slice_ns);
void runner_slice_unsettable(struct runner *runner, const char *reason);

/* For the loop: tells the device's runners of the settings that the arbiter has changed. */
void runners_configure(struct device *device);

/* For status: why it has its time slice. The text is empty where its device has none. */
const char *runner_explain_slice(const struct runner *runner);
