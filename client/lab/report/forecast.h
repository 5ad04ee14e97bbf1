/* A trace that was written by hand, or has only arrivals, has nothing to draw until it is played.
 */
#pragma once

#include "client/lab/playback/plan.h"

/* Replaces the trace with the one that `replay --simulate -o` would write. On failure it stays. */
int forecast_simulate(struct trace *trace, struct reason *why);
