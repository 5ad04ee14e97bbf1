/* What all the processes of a run know. It does not change once they have started. */
#pragma once

#include "client/lab/scenario/barrier.h"
#include "client/lab/scenario/config.h"

#define CLOCK_RATE 1000000000 /* what logs declare, so that a cycle is a nanosecond */

struct run_context {
    const struct scenario_config *config;
    const char *socket; /* NULL: the usual places */
    const char *policy;
    struct gpuarb_device device;
    int threads_per_cu;
    int warp_size;
    struct run_barriers *barriers;
    int64_t origin_ns; /* time 0 in the logs and the trace */
};

/* Fills in what the daemon at the socket knows of the config's device. */
int run_context_query_device(struct run_context *context, struct reason *why);

bool run_context_has_backend(const struct run_context *context, const char *name);

/* The caller disconnects. */
int run_context_connect(const struct run_context *context, gpuarb_client **client,
                        struct reason *why);
