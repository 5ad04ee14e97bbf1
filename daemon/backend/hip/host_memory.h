/*
 * To fill host memory, or to copy within it, HIP's "asynchronous" calls wait for all that is in the
 * stream, and the runner must never wait. So kernels of our own do those two jobs.
 */
#pragma once

#include "daemon/backend/backend.h"

struct host_launch {
    struct operation operation;
    uint64_t arguments[3];
};

/* Loads the kernels, if they were built for this device. */
void hip_host_memory_open(void);

/* The launch, in *storage, that replaces such a fill or copy. Otherwise the operation itself. */
const struct operation *hip_host_memory_replace(const struct operation *operation,
                                                struct host_launch *storage);
