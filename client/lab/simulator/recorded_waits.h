/*
 * A gated job starts with its first launch, on the host's clock. Its recorded kernel times
 * therefore include the wait for the GPU to switch from another context, and the modelled GPU would
 * add that wait a second time.
 */
#pragma once

#include "client/lab/playback/plan.h"

/*
 * Subtracts that wait from the steps and the receipt of each gated job that was recorded on NVIDIA.
 * Call this once, before the trace is merged with another trace or its contracts are changed.
 */
int discount_recorded_waits(struct trace *trace, struct reason *why);
