/*
 * Maps a device's clock onto the host's without ever stopping to calibrate.
 *
 * A device time lies between the instant when its work was submitted and the instant when the host
 * saw it finished. The offset between the clocks moves just enough to keep each time within those
 * bounds, so it follows drift and is never further off than the tightest recent bounds.
 *
 * Work that always waits for a context switch never has a tight lower bound, whereas the host polls
 * for the end. So the offset also creeps upwards, and the upper bounds hold it in place.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* How fast the offset creeps. This exceeds the usual difference between two crystals. */
enum {
    GPU_CLOCK_CREEP_PPM = 50
};

struct span {
    int64_t start_ns;
    int64_t end_ns;
};

/* Starts zeroed. */
struct gpu_clock {
    int64_t offset_ns;
    int64_t latest_ns; /* the latest device time that was converted */
    bool known;
};

/* Converts device times, which the host knows to lie within bounds. One instant is a span, too. */
struct span gpu_clock_convert(struct gpu_clock *clock, struct span device, struct span bounds);
