/*
 * Maps a device's clock onto the host's without ever stopping to calibrate.
 *
 * A device time lies between the instant when its work was submitted and the instant when the host
 * saw it finished. The offset between the clocks moves just enough to keep each time within those
 * bounds, so it follows drift and is never further off than the tightest recent bounds.
 *
 * Work that always waits for a context switch starts long after its submission, so its start cannot
 * show that the offset has become too small. Its end is always seen promptly, because the host
 * polls. So the offset is also raised slowly, and each observed end limits that rise.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* How fast the offset is raised. Two hardware clocks usually drift apart more slowly than this. */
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
