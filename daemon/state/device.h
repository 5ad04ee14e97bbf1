/*
 * The machine's devices. gpuarbd loads no GPU driver, so short-lived workers discover the devices.
 */
#pragma once

#include "core/arbiter/arbiter.h"
#include "core/residency.h"
#include "daemon/link/link.h"
#include "daemon/state/daemon.h"

struct device {
    unsigned index;
    unsigned configured_index; /* for rules and locks; unlike index, it counts GPUs that failed */
    const char *backend;
    unsigned backend_index;
    struct device_info info;
    struct arbiter arbiter;
    struct residency residency;
    struct minimum class_minimums[CLASSES_MAX]; /* in the order of the configuration */
    struct list runners;
    int64_t used_ns, surveyed_use_ns; /* GPU time of all queues: now, and at the last survey */

    struct list pregranted; /* queues that may have pregrants, least recently used first */
    unsigned pregranted_count;
    uint64_t pregrant_as_of; /* arbiter.decisions when the pregrants were last computed */
};

/* A GPU that the daemon cannot serve, or all the GPUs of a driver that does not work. */
struct unusable_gpu {
    const char *backend;
    char name[64];
    struct reason cause;
};

/* Fails if no device works. Uses the CPU back end unasked only if the machine has no GPU. */
int devices_discover(struct daemon *daemon, struct reason *why);

/* Finds a device by index or UUID. An empty name gives the first device. */
int device_find(struct daemon *daemon, const char *name, struct device **device,
                struct reason *why);

/* As device_find(), for a name in the configuration. */
int device_find_configured(struct daemon *daemon, const char *name, struct device **device,
                           struct reason *why);

/* As device_find(), but only among the devices that the rule allows. */
int device_find_allowed(struct daemon *daemon, const struct rule *rule, const char *name,
                        struct device **device, struct reason *why);

/* Returns why gpuarbd sets no time slices on the device, or NULL if it does set them. */
const char *device_explain_no_preemption(const struct device *device);

/* Logs each device that a rule names and the daemon does not have. */
void devices_check_rules(struct daemon *daemon);

/* Refuses classes whose slots, all filled, could take more memory than a device has. */
int devices_check_slots(const struct daemon *daemon, const struct classes *classes,
                        struct reason *why);
