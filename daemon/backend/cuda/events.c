/* Records events, and turns the timestamps of timing events into host times. */
#include "base/clock.h"
#include "daemon/backend/cuda/internal.h"
#include "daemon/backend/event_clock.h"

enum {
    CALIBRATION_ROUNDS = 16,
};

static int elapsed(float *ms, void *from, void *to, struct reason *why)
{
    return cuda_call(why, cuEventElapsedTime, ms, from, to);
}

static struct event_clock event_clock = { .elapsed = elapsed };

int cuda_event_record(CUevent *event, unsigned flags, CUstream stream, struct reason *why)
{
    int r = *event ? 0 : cuda_call(why, cuEventCreate, event, flags);

    return r < 0 ? r : cuda_call(why, cuEventRecord, *event, stream);
}

int cuda_event_span(CUevent *start, CUevent *end, struct span bounds, struct span *span,
                    struct reason *why)
{
    void *events[] = { *start, *end };
    size_t last = end != start;
    int r = event_clock_span(&event_clock, &events[0], &events[last], bounds, span, why);

    *start = events[0];
    *end = events[last];
    return r;
}

static int sample_clock(CUevent *event, struct reason *why)
{
    int64_t submitted_ns = clock_now();
    struct span span;
    int r = cuda_event_record(event, CU_EVENT_DEFAULT, cuda_device.own_stream, why);

    if (r == 0)
        r = cuda_call(why, cuEventSynchronize, *event);
    if (r == 0)
        r = cuda_event_span(event, event, (struct span){ submitted_ns, clock_now() }, &span, why);
    return r;
}

int cuda_events_open(struct reason *why)
{
    CUevent sample = NULL;
    int r = 0;

    for (unsigned i = 0; r == 0 && i < CALIBRATION_ROUNDS; i++)
        r = sample_clock(&sample, why);
    if (sample)
        cuda.cuEventDestroy(sample);
    return r;
}
