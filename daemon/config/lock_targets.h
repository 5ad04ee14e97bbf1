/* The configuration's "locks": the device and CUs that each lock of the kernel module guards. */
#pragma once

#include <cjson/cJSON.h>

#include "core/cu_set.h"
#include "kernel-module-shim/uapi.h"
#include "proto/limits.h"

/* A target is zeroed before it is filled, so that memcmp() can compare two. */
struct lock_target {
    char device[NAME_MAX_BYTES + 1];
    struct cu_set cus; /* empty: all */
};

struct lock_targets {
    size_t count; /* lock N gets list[N % count]; if count is 0, locks take the devices in turn */
    struct lock_target list[SHIM_LOCKS];
};

/* array may be NULL. After an error, *culprit is the item at fault. */
int lock_targets_read(const cJSON *array, struct lock_targets *locks, const cJSON **culprit,
                      struct reason *why);
