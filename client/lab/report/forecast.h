/* Simulates a trace that has no results, such as a handwritten one, so that it can be drawn. */
#pragma once

#include "client/lab/playback/plan.h"

/*
 * Replaces the trace with what `replay --simulate -o` would write. A failure leaves the trace
 * unchanged.
 */
int forecast_simulate(struct trace *trace, struct reason *why);
