/* A progress bar, which appears only if standard error is a terminal and the run is slow. */
#pragma once

#include "client/lab/playback/run.h"

struct progress_bar {
    const struct replay_plan *plan;
    const struct run *run;
    /* The latest until_ns in the trace; 0: progress is measured in jobs. */
    int64_t loop_ends_ns;
    int64_t next_ns;
    bool shown;
};

struct progress_bar progress_begin(const struct replay_plan *plan, const struct run *run);

/* played_ns counts from the trace's start. The bar is redrawn at most five times a second. */
void progress_show(struct progress_bar *bar, int64_t played_ns);
void progress_end(struct progress_bar *bar);
