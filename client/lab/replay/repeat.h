/*
 * Helpers for `replay --for`, which repeats a trace until the time is up.
 * The manual calls one repeat a "lap".
 */
#pragma once

#include "client/lab/trace/trace.h"

/*
 * Returns the length of one repeat: how long the trace took or, without receipts, how long it would
 * take alone. The result is always later than the trace's last release.
 */
int64_t repeat_length(const struct trace *trace);

/* Moves a series into the repeat that begins at start_ns, and stops its releases before end_ns. */
void repeat_shift_series(struct trace_series *series, int64_t start_ns, int64_t end_ns);
