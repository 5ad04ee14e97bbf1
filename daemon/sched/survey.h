/*
 * Finds out, about once a second, what unmanaged processes do on the GPUs whose time slices depend
 * on it. gpuarbd loads no driver, so a helper process asks NVML. The helper runs only while it is
 * needed, and an idle GPU is not surveyed.
 */
#pragma once

#include "daemon/state/daemon.h"

/* The caller sets daemon, and leaves the rest zero. */
struct surveyor {
    struct daemon *daemon;
    struct survey_helper *helper; /* NULL while none runs */
    unsigned alive;               /* helpers, with those that were stopped and have yet to exit */
    int64_t due_ns;
    bool has_warned;
};

/* For the loop. Returns when to call again at the latest. */
int64_t surveys_run(struct surveyor *surveyor);
void surveys_stop(struct surveyor *surveyor);
