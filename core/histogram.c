#include "core/histogram.h"

#include "base/util.h"

enum {
    STEPS = 1 << HISTOGRAM_STEP_BITS
};

static unsigned bucket_of(uint64_t value)
{
    unsigned shift;

    if (value < STEPS)
        return (unsigned)value;
    shift = 63 - (unsigned)__builtin_clzll(value) - HISTOGRAM_STEP_BITS;
    return MIN(shift * STEPS + (unsigned)(value >> shift), HISTOGRAM_BUCKETS - 1);
}

static int64_t middle_of(unsigned bucket)
{
    unsigned shift = bucket < STEPS ? 0 : bucket / STEPS - 1;

    return ((int64_t)(bucket - shift * STEPS) << shift) + (INT64_C(1) << shift) / 2;
}

void histogram_add(struct histogram *histogram, int64_t ns)
{
    ns = MAX(ns, 0);
    histogram->min = histogram->count++ ? MIN(histogram->min, ns) : ns;
    histogram->max = MAX(histogram->max, ns);
    histogram->buckets[bucket_of((uint64_t)ns)]++;
}

int64_t histogram_percentile(const struct histogram *histogram, unsigned percent)
{
    uint64_t wanted = divide_up(histogram->count * percent, 100), seen = 0;

    for (unsigned bucket = 0; wanted < histogram->count && bucket < HISTOGRAM_BUCKETS; bucket++) {
        seen += histogram->buckets[bucket];
        if (seen >= wanted)
            return CLAMP(middle_of(bucket), histogram->min, histogram->max);
    }
    return histogram->max;
}
