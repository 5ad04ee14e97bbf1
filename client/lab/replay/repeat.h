/* `replay --for`: a trace is played lap after lap, until the time is up. */
#pragma once

#include "client/lab/trace/trace.h"

/* How long the trace took or, where it does not say, would take alone. Above its last release. */
int64_t repeat_length(const struct trace *trace);

/* Moves a series to the lap that starts then, and has it release nothing from end_ns on. */
void repeat_shift_series(struct trace_series *series, int64_t start_ns, int64_t end_ns);
