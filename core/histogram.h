/* Quantiles of durations, to within 2%, in constant space. */
#pragma once

#include <stdint.h>

enum {
    HISTOGRAM_STEP_BITS = 5,   /* each doubling has 32 buckets */
    HISTOGRAM_RANGE_BITS = 40, /* up to 18 minutes */
    HISTOGRAM_BUCKETS = (HISTOGRAM_RANGE_BITS - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS,
};

/* Starts zeroed. */
struct histogram {
    uint64_t count;
    int64_t min, max;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *histogram, int64_t ns);

/* The value that this many percent of the samples do not exceed; 0 with no samples. */
int64_t histogram_percentile(const struct histogram *histogram, unsigned percent);
