/* Corrects the errors that profilers make in their times, and tells the user. */
#pragma once

#include "client/lab/import/timeline.h"

/*
 * A stream runs one activity at a time, so an end far past the next start is the profiler's error.
 * The branches of one graph, which share a launch, do run at once.
 */
void correct_duration(const struct timeline *timeline, struct activity *activity,
                      const struct activity *next);

/* Unlike longest_ns, this leaves out a duration that correct_duration() will cut. */
int64_t corrected_longest_ns(const struct profiled_stream *stream);

/*
 * Launches are timed by the host and starts by the device. The clocks differ if work completes
 * before it starts, if all work starts before its launch, or if all work waits implausibly long.
 * Returns the time to add to each launch.
 */
int64_t correct_clocks(const struct timeline *timeline);
