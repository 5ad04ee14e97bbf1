#include "daemon/backend/event_clock.h"

#include <math.h>

#include "base/clock.h"

static int device_time(struct event_clock *clock, void **event, int64_t *ns, struct reason *why)
{
    float ms = 0;
    int r = clock->anchor ? clock->elapsed(&ms, clock->anchor, *event, why) : 0;

    if (r < 0)
        return r;
    *ns = clock->anchor_ns + llround((double)ms * MSEC);
    if (!clock->anchor || *ns - clock->anchor_ns > SEC) {
        void *spare = clock->anchor;

        clock->anchor = *event;
        clock->anchor_ns = *ns;
        *event = spare;
    }
    return 0;
}

int event_clock_span(struct event_clock *clock, void **start, void **end, struct span bounds,
                     struct span *span, struct reason *why)
{
    struct span device;
    int r = device_time(clock, start, &device.start_ns, why);

    if (r < 0)
        return r;
    device.end_ns = device.start_ns;
    if (end != start)
        r = device_time(clock, end, &device.end_ns, why);
    if (r == 0)
        *span = gpu_clock_convert(&clock->host, device, bounds);
    return r;
}
