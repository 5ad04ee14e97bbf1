/*
 * Turns a vendor's timing events into host times. Drivers give only the time between two events, as
 * a float, whose resolution would be 8 ms after a day. So times are measured from an anchor event,
 * and any event that is a second past the anchor becomes the new anchor.
 */
#pragma once

#include "base/reason.h"
#include "core/gpu_clock.h"

/* Set elapsed, and zero the other members. */
struct event_clock {
    int (*elapsed)(float *ms, void *from, void *to, struct reason *why);
    void *anchor;
    int64_t anchor_ns; /* since the first anchor */
    struct gpu_clock host;
};

/*
 * Gives the host's times for two finished events, which the caller knows to lie within bounds.
 * start and end may be the same pointer. The clock may keep either event as its anchor, and then
 * puts a spare event or NULL in that event's place.
 */
int event_clock_span(struct event_clock *clock, void **start, void **end, struct span bounds,
                     struct span *span, struct reason *why);
