/* A pair of timing events in a stream of the program's own CUDA or HIP runtime. */
#pragma once

#include <gpuarb.h>
#include <stdbool.h>

#include "base/reason.h"

/* A zeroed struct stands for GPUARB_NO_STREAM, and takes only marks_free(). */
struct marks {
    const struct runtime *runtime;
    void *stream, *context;
    void *start, *end;
};

/* Makes the events, and refuses a stream that is being captured or is on another device. */
int marks_init(struct marks *marks, const struct gpuarb_lease_options *options,
               const struct gpuarb_device *device, struct reason *why);
void marks_free(struct marks *marks);

int marks_record(struct marks *marks, void *event, struct reason *why);

/*
 * Only for a thread of our own: it changes how stream capture treats the caller. -EAGAIN until the
 * stream has passed both, and -EIO if it never will.
 */
int marks_poll(struct marks *marks, int64_t *elapsed_ns);
