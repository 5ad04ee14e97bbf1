/* gpuarbd's configuration, as docs/configuration.md describes it. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "core/arbiter/arbiter.h"
#include "daemon/backend/backend.h"
#include "daemon/config/lock_targets.h"
#include "daemon/config/rule.h"

#define SYSTEM_CONFIG "/etc/gpuarb/gpuarbd.json"

/* Each ends with NULL. */
extern const char *const backend_choices[];

struct config {
    char path[PATH_MAX]; /* empty for the defaults */
    struct cJSON *tree;  /* the strings point into it */
    const char *socket;  /* NULL: the default for this user */
    const char *backend;
    const struct policy *policy;
    int log_level;
    const char *devices[DEVICES_MAX]; /* none: all */
    size_t device_count;
    int64_t release_threshold;
    int64_t flight_recorder_bytes;
    int64_t worker_idle_ns;
    int64_t driver_timeout_ns;
    int64_t stop_timeout_ns;
    int64_t silence_timeout_ns; /* a runner with no sign of life for this long holds nobody */
    int64_t default_timeout_ns;
    int64_t max_blocking_ns;
    bool auto_poll;
    bool preemption;
    struct backend_options backend_options;
    struct lock_targets locks;
    struct rules rules;
};

/* A NULL path gives the defaults. Call config_free() whatever comes back. */
int config_load(struct config *config, const char *path, struct reason *why);
void config_free(struct config *config);
