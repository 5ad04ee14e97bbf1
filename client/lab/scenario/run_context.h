/* The facts that all the processes of a run share. They do not change after the fork. */
#pragma once

#include "client/lab/scenario/barrier.h"
#include "client/lab/scenario/config.h"

#define CLOCK_RATE 1000000000 /* the logs declare 1 GHz, so a cycle is a nanosecond */

struct run_context {
    const struct scenario_config *config;
    const char *socket; /* NULL: search the default paths */
    const char *policy;
    struct gpuarb_device device;
    int threads_per_cu;
    int warp_size;
    struct run_barriers *barriers;
    int64_t origin_ns; /* time 0 in the logs and the trace */
};

/* Asks the daemon about the config's device, and fills in device, threads_per_cu and warp_size. */
int run_context_query_device(struct run_context *context, struct reason *why);

bool run_context_has_backend(const struct run_context *context, const char *name);

/* Connects to the run's daemon. The caller disconnects. */
int run_context_connect(const struct run_context *context, gpuarb_client **client,
                        struct reason *why);
