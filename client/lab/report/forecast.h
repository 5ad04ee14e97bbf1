/* A trace that was written by hand, or has only arrivals, has nothing to draw until it is played.
 */
#pragma once

#include "client/lab/trace/trace.h"

bool has_results(const struct trace *trace);

/* Replaces the trace with the one that `replay --simulate -o` would write. On failure it stays. */
int forecast(struct trace *trace, struct reason *why);
