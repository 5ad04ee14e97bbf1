/*
 * When HIP's "asynchronous" calls fill host memory or copy within it, they wait for all the work in
 * the stream, and the runner must never wait. So the back end's own kernels do those two
 * operations.
 */
#pragma once

#include "daemon/backend/backend.h"

struct host_launch {
    struct operation operation;
    uint64_t arguments[3];
};

/* Loads the kernels, if they were built for this device. */
void hip_host_memory_open(void);

/*
 * For such a fill or copy, builds an equivalent kernel launch in *storage and returns that launch.
 * Returns any other operation unchanged.
 */
const struct operation *hip_host_memory_replace(const struct operation *operation,
                                                struct host_launch *storage);
