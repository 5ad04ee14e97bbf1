/*
 * Times from a vendor's timing events. Drivers give only the time between two events, as a float,
 * which after a day would step by 8 ms. So times are measured from an anchor, and any event a
 * second past the anchor replaces it.
 */
#pragma once

#include "base/reason.h"
#include "core/gpu_clock.h"

/* Starts zeroed but for elapsed. */
struct event_clock {
    int (*elapsed)(float *ms, void *from, void *to, struct reason *why);
    void *anchor;
    int64_t anchor_ns; /* since the first anchor */
    struct gpu_clock host;
};

/*
 * The host's times, which it knows to lie within bounds, for two finished events. start and end may
 * be one and the same pointer. The clock may keep either event, and leave a spare or NULL instead.
 */
int event_clock_span(struct event_clock *clock, void **start, void **end, struct span bounds,
                     struct span *span, struct reason *why);
