/* A pair of timing events around a lease's work, in one of the program's own streams. */
#pragma once

#include <gpuarb.h>

#include "client/common/gpu_runtime.h"

/* For GPUARB_NO_STREAM, stream.runtime is NULL, and only gpu_events_free() may be called. */
struct gpu_events {
    struct gpu_stream stream;
    void *start, *end; /* NULL until they are recorded */
};

/* Refuses a stream that is being captured, or that is not on the queue's device. */
int gpu_events_init(struct gpu_events *events, const struct gpuarb_lease_options *options,
                    const struct gpuarb_device *device, struct reason *why);
void gpu_events_free(struct gpu_events *events);

/* Creates and records &events->start or &events->end. */
int gpu_events_record(struct gpu_events *events, void **event, struct reason *why);

/*
 * Returns -EAGAIN until the stream has passed both events, and -EIO if it never will. Only the
 * library's own thread may call this, because it changes the calling thread's stream capture mode.
 */
int gpu_events_poll(struct gpu_events *events, int64_t *elapsed_ns);
