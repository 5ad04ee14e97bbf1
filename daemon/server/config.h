/* gpuarbd's configuration, as docs/configuration.md describes it. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "core/arbiter.h"
#include "daemon/backend/backend.h"
#include "daemon/server/lock_places.h"

#define SYSTEM_CONFIG "/etc/gpuarb/gpuarbd.json"

enum quota {
    QUOTA_CONNECTIONS,
    QUOTA_WORKERS,
    QUOTA_QUEUES,
    QUOTA_JOBS,
    QUOTA_OBJECTS,
    QUOTA_DESCRIPTORS,
    QUOTA_JOB_MEMORY, /* this and those after it are in bytes */
    QUOTA_DEVICE_MEMORY,
    QUOTA_PINNED_MEMORY,
    QUOTA_COUNT,
};

/* Each ends with NULL. */
extern const char *const quota_names[];
extern const char *const policy_names[];
extern const char *const backend_choices[];

struct rule {
    uid_t uid;
    const char *tenant; /* NULL: the user is a tenant alone */
    int64_t max_priority;
    bool busy_poll, reservations, exclusive;

    /* The tenant's, so all its rules agree on them. */
    int64_t weight;
    int64_t cap; /* 0: none */
    int64_t limits[QUOTA_COUNT];
};

struct config {
    char path[PATH_MAX]; /* empty for the defaults */
    struct cJSON *tree;  /* the strings point into it */
    const char *socket;  /* NULL: the default for this user */
    const char *backend;
    enum policy policy;
    int log_level;
    const char *devices[DEVICES_MAX]; /* none: all */
    size_t device_count;
    int64_t release_threshold;
    int64_t flight_recorder_bytes;
    int64_t worker_idle_ns;
    int64_t driver_timeout_ns;
    int64_t stop_timeout_ns;
    int64_t default_timeout_ns;
    int64_t max_timeout_ns;
    int64_t max_blocking_ns;
    struct backend_options backend_options;
    struct lock_places locks;
    struct rule default_rule;
    struct rule *rules;
    size_t rule_count;
};

/* A NULL path gives the defaults. Call config_free() whatever comes back. */
int config_load(struct config *config, const char *path, struct reason *why);
void config_free(struct config *config);

const struct rule *config_rule_for(const struct config *config, uid_t uid);
