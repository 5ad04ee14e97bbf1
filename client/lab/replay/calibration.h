/*
 * Turns a kernel's solo time into a launch of the built-in `work` kernel. The launch is a fixed
 * amount of arithmetic in short blocks, so it takes longer on fewer CUs or beside a neighbour.
 */
#pragma once

#include <gpuarb.h>
#include <stdbool.h>

#include "client/ctl/checked.h"
#include "client/lab/playback/run.h"

/* The measured speed of one device. A wave is as many blocks as the whole device runs at once. */
struct calibration {
    struct gpuarb_device device;
    uint32_t block_threads;
    uint32_t wave_blocks;
    double iteration_ns; /* the time that one more iteration adds to a wave */
    int64_t overhead_ns; /* the time that a launch takes besides its waves */
    bool disturbed;      /* other work was running, so the figures may be inaccurate */
};

/* The calibration of each device that the replay has used so far. */
struct calibrations {
    struct calibration *all;
    size_t count;
};

struct work_launch {
    uint32_t blocks;
    uint32_t threads;
    uint32_t iterations;
    struct gpuarb_arg arguments[2]; /* set by calibration_work_step() */
};

/*
 * Sets the `device` of each queue in the run, and calibrates every such device that is not yet
 * known. The caller frees known->all.
 */
int calibration_cover_trace(struct calibrations *known, const char *socket,
                            const struct trace *trace, struct run *run, struct reason *why);

/* Returns NULL if the device has not been calibrated. */
const struct calibration *calibration_find(const struct calibrations *calibrations,
                                           const struct gpuarb_device *device);

struct work_launch calibration_work_launch(const struct calibration *calibration, int64_t kernel_ns,
                                           int64_t block_ns);

/* The returned step points into *launch, which must outlive the step. */
struct gpuarb_step calibration_work_step(struct work_launch *launch, bool sliceable);
