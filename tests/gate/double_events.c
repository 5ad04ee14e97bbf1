/* The double's events. */
#include <assert.h>
#include <stdlib.h>

#include "base/list.h"
#include "tests/gate/double_state.h"

struct CUevent_st {
    struct list link; /* keeps the events of a destroyed context from counting as leaks */
    bool timed;
    CUcontext context;
    unsigned resets;
    struct mark mark;
};

static struct list events = { &events, &events };

static CUevent alive(CUevent event)
{
    double_require(event->resets == event->context->resets, "an event outlives its context");
    return event;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    double_require(current_context(), "an event is made without a context");
    *event = calloc(1, sizeof(**event));
    pthread_mutex_lock(&lock);
    **event = (struct CUevent_st){ .timed = !(flags & CU_EVENT_DISABLE_TIMING),
                                   .context = current_context(),
                                   .resets = current_context()->resets };
    list_append(&events, &(*event)->link);
    counts.live_events++;
    return unlock(CUDA_SUCCESS);
}

CUresult cuEventDestroy_v2(CUevent event)
{
    pthread_mutex_lock(&lock);
    list_remove(&alive(event)->link);
    free(event);
    counts.live_events--;
    return unlock(CUDA_SUCCESS);
}

CUresult cuEventRecord(CUevent event, CUstream handle)
{
    CUstream stream = find_stream(handle, false);

    assert(stream);
    double_require(stream->context == alive(event)->context, "an event is in the wrong context");
    event->mark = (struct mark){ MAX(stream->end.over_ns, clock_now()), stream->end.unblocks };
    capture_broken |= captures > 0;
    counts.events++;
    if (event->timed)
        channels_note_timed_event(&stream->context->channels);
    return unlock(CUDA_SUCCESS);
}

CUresult cuEventQuery(CUevent event)
{
    pthread_mutex_lock(&lock);
    return unlock(progress(alive(event)->mark));
}

CUresult cuEventSynchronize(CUevent event)
{
    while (cuEventQuery(event) == CUDA_ERROR_NOT_READY)
        sleep_until(clock_now() + 20 * USEC);
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *ms, CUevent from, CUevent to)
{
    pthread_mutex_lock(&lock);
    *ms = (float)(alive(to)->mark.over_ns - alive(from)->mark.over_ns) / MSEC;
    return unlock(progress(to->mark));
}
