/*
 * A gated job starts with its first launch, on the host's clock. Its recorded kernel times
 * therefore include its wait for the GPU to leave another context, which the modelled GPU would add
 * again.
 */
#pragma once

#include "client/lab/playback/plan.h"

/*
 * Takes that wait off the steps and the receipt of each gated job that was recorded on NVIDIA. Call
 * it once, before the trace is merged with another or its contracts are changed.
 */
int discount_recorded_waits(struct trace *trace, struct reason *why);
