/* gpuarbd's configuration, as docs/reference/configuration.md describes it. */
#pragma once

#include <limits.h>

#include "core/arbiter/arbiter.h"
#include "daemon/backend/backend.h"
#include "daemon/config/rule.h"
#include "daemon/config/warnings.h"
#include "kernel-module-shim/uapi.h"

#define SYSTEM_CONFIG "/etc/gpuarb/gpuarbd.json"

/* The list of names ends with NULL. */
extern const char *const backend_choices[];

/*
 * The device and CUs that a lock of the kernel module guards. A target is zeroed before it is
 * filled, so that memcmp() can compare two.
 */
struct lock_target {
    char device[NAME_MAX_BYTES + 1];
    struct cu_set cus; /* empty: all */
};

struct lock_targets {
    size_t count; /* lock N gets list[N % count]; if count is 0, locks take the devices in turn */
    struct lock_target list[SHIM_LOCKS];
};

struct config {
    char path[PATH_MAX]; /* empty if no file was read */
    struct cJSON *tree;  /* the parsed file, which the strings below point into */
    const char *socket;  /* NULL: the default for this user */
    const char *backend;
    const char *pod_logs; /* the kubelet's folder of logs */
    const struct policy *policy;
    int log_level;
    const char *devices[DEVICES_MAX]; /* if there are none, every device is used */
    size_t device_count;
    int64_t release_threshold;
    int64_t flight_recorder_bytes;
    int64_t worker_idle_ns;
    int64_t driver_timeout_ns;
    int64_t stop_timeout_ns;
    int64_t evict_after_ns;     /* a program with no GPU work for this long is idle */
    int64_t silence_timeout_ns; /* a runner with no heartbeat for this long holds no other queue */
    int64_t default_timeout_ns;
    int64_t max_blocking_ns;
    bool auto_poll;
    bool preemption;
    struct backend_options backend_options;
    struct lock_targets locks;
    struct rules rules;
    struct config_warnings warnings;
};

/* A NULL path gives the defaults. Call config_free() afterwards, even after an error. */
int config_load(struct config *config, const char *path, struct reason *why);
void config_free(struct config *config);
