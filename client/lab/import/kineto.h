/* The PyTorch profiler's Chrome traces, from NVIDIA and AMD. */
#pragma once

#include "client/lab/import/scan.h"
#include "client/lab/import/timeline.h"

/* The value of "deviceProperties". */
void kineto_read_devices(struct timeline *timeline, struct text_span devices);

/* From just inside the array of events to just after it. */
int kineto_read_events(struct timeline *timeline, struct scan *scan, struct reason *why);
