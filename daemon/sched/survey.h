/*
 * Finds out, about once a second, what unmanaged processes do on the GPUs whose time slices depend
 * on it. gpuarbd loads no driver, so a helper process asks NVML. The helper runs only while it is
 * needed, and an idle GPU is not surveyed.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct daemon;

/* Starts zeroed. */
struct surveyor {
    struct survey_helper *helper; /* NULL while none runs */
    unsigned alive;               /* helpers, with those that were stopped and have yet to exit */
    int64_t due_ns;
    bool has_warned;
};

/* For the loop. Returns when to call again at the latest. */
int64_t surveys_run(struct daemon *daemon);
void surveys_stop(struct daemon *daemon);
