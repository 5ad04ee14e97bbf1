/* A bar that shows how far a run has got, if standard error is a terminal and the run is slow. */
#pragma once

#include "client/lab/playback/run.h"

struct progress_bar {
    const struct replay_plan *plan;
    const struct run *run;
    int64_t loop_ends_ns; /* where a time, and not a count, says when the trace is over */
    int64_t next_ns;
    bool shown;
};

struct progress_bar progress_begin(const struct replay_plan *plan, const struct run *run);

/* played_ns counts from the trace's start. It is drawn a few times a second at most. */
void progress_show(struct progress_bar *bar, int64_t played_ns);
void progress_end(struct progress_bar *bar);
