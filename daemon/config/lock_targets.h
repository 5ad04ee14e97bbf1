/* What each of the kernel module's locks stands for: the configuration's "locks". */
#pragma once

#include <cjson/cJSON.h>

#include "core/cu_set.h"
#include "kernel-module-shim/uapi.h"
#include "proto/limits.h"

/* Zeroed before it is filled, so that memcmp() can compare two. */
struct lock_target {
    char device[NAME_MAX_BYTES + 1];
    struct cu_set cus; /* empty: all */
};

struct lock_targets {
    size_t count; /* 0: each device in turn. Otherwise further locks go round the list again. */
    struct lock_target list[SHIM_LOCKS];
};

/* array may be NULL. After an error, *culprit is the item at fault. */
int lock_targets_read(const cJSON *array, struct lock_targets *locks, const cJSON **culprit,
                      struct reason *why);
