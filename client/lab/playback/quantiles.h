/* The summary of a set of durations that replay, scenario and explain all report. */
#pragma once

#include "base/json_writer.h"
#include "base/units.h"
#include "core/histogram.h"

/* Every member is 0 if there are no samples. */
struct quantiles {
    size_t samples;
    int64_t p50_ns, p99_ns, max_ns;
};

/* Exact quantiles, by the nearest-rank method. Sorts the times in place. */
struct quantiles quantiles_of_times(int64_t *times, size_t count);

/* Exact quantiles in memory that grows with the number of different times, not of samples. */
struct time_tally {
    struct tallied_time {
        int64_t ns;
        size_t count;
    } *times; /* the caller provides room for every sample, and zeroes the other members */
    size_t length, merged_length, samples;
};

void time_tally_add(struct time_tally *tally, int64_t ns);
struct quantiles quantiles_of_tally(struct time_tally *tally);

/* Approximate quantiles, for a run of unbounded length that cannot keep every sample. */
struct quantiles quantiles_of_histogram(const struct histogram *histogram);

/* Adds p50_ns, p99_ns and max_ns to the open JSON object. They are null without samples. */
void quantiles_put_json(struct json_writer *json, const struct quantiles *quantiles);

/* Formats one of the quantiles for a table cell. The text is empty without samples. */
struct quantity_text quantile_text(const struct quantiles *quantiles, int64_t ns);

/* The percentile by the nearest-rank method. count must be at least 1. */
int64_t times_percentile(const int64_t *sorted, size_t count, unsigned percent);
