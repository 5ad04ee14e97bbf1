/* Explains the misses of a reservation: too small a budget, or its neighbours' long launches. */
#pragma once

#include "client/lab/playback/run.h"

/* Prints a notice, starting with `subject`, for each such cause. The queue has its summary. */
void blocked_explain(const struct replay_plan *plan, const struct run *run, size_t queue,
                     const char *subject);
