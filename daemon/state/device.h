/* The machine's devices. gpuarbd loads no driver, so short-lived workers find them. */
#pragma once

#include "core/arbiter/arbiter.h"
#include "daemon/link/link.h"
#include "daemon/state/daemon.h"

struct device {
    unsigned index;
    const char *backend;
    unsigned backend_index;
    struct device_info info;
    struct arbiter arbiter;
    struct list runners;
    struct list programs;             /* those runners that are programs, and not workers */
    int64_t used_ns, surveyed_use_ns; /* by all queues: so far, and as of the last survey */

    struct list pregranted; /* paged queues that may have pregrants, longest unused first */
    unsigned pregranted_count;
    uint64_t pregrant_as_of; /* which decision */
};

int devices_discover(struct daemon *daemon, struct reason *why);

/* By index or UUID. Empty text names the first. */
int device_find(struct daemon *daemon, const char *name, struct device **device,
                struct reason *why);

/* The same among those that the rule allows. */
int device_find_allowed(struct daemon *daemon, const struct rule *rule, const char *name,
                        struct device **device, struct reason *why);

/* Why gpuarbd sets no time slices on it, or NULL if it does. */
const char *device_explain_no_preemption(const struct device *device);

/* Logs each device that a rule names and the daemon does not have. */
void devices_check_rules(struct daemon *daemon);
