/* Reads the Chrome traces that Kineto, PyTorch's profiler, writes on NVIDIA and AMD. */
#pragma once

#include "client/lab/import/scan.h"
#include "client/lab/import/timeline.h"

/* Reads the value of "deviceProperties". */
void kineto_read_devices(struct timeline *timeline, struct text_span devices);

/* Reads the array of events. The scan starts just after the '[', and ends just after the ']'. */
int kineto_read_events(struct timeline *timeline, struct scan *scan, struct reason *why);
