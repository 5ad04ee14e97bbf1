/*
 * A survey finds out what unmanaged processes are doing on a GPU whose time slices depend on that.
 * Surveys run about once a second. gpuarbd loads no driver, so a helper process asks NVML. The
 * helper runs only while surveys are needed.
 */
#pragma once

#include "daemon/state/daemon.h"

/* The caller sets daemon, and leaves the rest zero. */
struct surveyor {
    struct daemon *daemon;
    struct survey_helper *helper; /* NULL while no helper runs */
    unsigned alive; /* counts helpers, including those that were killed but have not exited */
    int64_t due_ns;
    bool has_warned;
};

/* The event loop calls this. Returns when to call again at the latest. */
int64_t surveys_run(struct surveyor *surveyor);
void surveys_stop(struct surveyor *surveyor);
