/*
 * The driver gives only the time between two events, as a float, which after a day would step by
 * 8 ms. So times are measured from an anchor, and any event a second past the anchor replaces it.
 */
#include <math.h>

#include "base/clock.h"
#include "daemon/backend/cuda/internal.h"

enum {
    CALIBRATION_ROUNDS = 16,
};

static CUevent anchor;
static int64_t anchor_ns; /* since the first anchor */
static struct gpu_clock event_clock;

int cuda_event_record(CUevent *event, unsigned flags, CUstream stream, struct reason *why)
{
    int r = *event ? 0 : cuda_call(why, cuEventCreate, event, flags);

    return r < 0 ? r : cuda_call(why, cuEventRecord, *event, stream);
}

static int device_time(CUevent *event, int64_t *ns, struct reason *why)
{
    float ms;
    int r = cuda_call(why, cuEventElapsedTime, &ms, anchor, *event);

    if (r < 0)
        return r;
    *ns = anchor_ns + llround((double)ms * MSEC);
    if (*ns - anchor_ns > SEC) {
        CUevent spare = anchor;

        anchor = *event;
        anchor_ns = *ns;
        *event = spare;
    }
    return 0;
}

int cuda_event_span(CUevent *start, CUevent *end, struct span bounds, struct span *span,
                    struct reason *why)
{
    struct span device;
    int r = device_time(start, &device.start_ns, why);

    if (r < 0)
        return r;
    device.end_ns = device.start_ns;
    if (end != start)
        r = device_time(end, &device.end_ns, why);
    if (r == 0)
        *span = gpu_clock_convert(&event_clock, device, bounds);
    return r;
}

static int record_and_wait(CUevent *event, struct reason *why)
{
    int r = cuda_event_record(event, CU_EVENT_DEFAULT, cuda_device.own_stream, why);

    return r < 0 ? r : cuda_call(why, cuEventSynchronize, *event);
}

int cuda_events_open(struct reason *why)
{
    CUevent sample = NULL;
    int r = record_and_wait(&anchor, why);

    for (unsigned i = 0; r == 0 && i < CALIBRATION_ROUNDS; i++) {
        struct span bounds = { .start_ns = clock_now() }, span;

        r = record_and_wait(&sample, why);
        bounds.end_ns = clock_now();
        if (r == 0)
            r = cuda_event_span(&sample, &sample, bounds, &span, why);
    }
    if (sample)
        cuda.cuEventDestroy(sample);
    return r;
}
