#include "client/lab/playback/quantiles.h"

#include "base/clock.h"

int64_t times_percentile(const int64_t *sorted, size_t count, unsigned percent)
{
    return sorted[divide_up(count * percent, 100) - 1];
}

struct quantiles quantiles_of_times(int64_t *times, size_t count)
{
    if (count == 0)
        return (struct quantiles){ 0 };
    sort_times(times, count);
    return (struct quantiles){ count, times_percentile(times, count, 50),
                               times_percentile(times, count, 99), times[count - 1] };
}

struct quantiles quantiles_of_histogram(const struct histogram *histogram)
{
    return (struct quantiles){ histogram->count, histogram_percentile(histogram, 50),
                               histogram_percentile(histogram, 99),
                               histogram_percentile(histogram, 100) };
}

void quantiles_put_json(struct json_writer *json, const struct quantiles *quantiles)
{
    json_put_optional(json, "p50_ns", quantiles->samples, quantiles->p50_ns);
    json_put_optional(json, "p99_ns", quantiles->samples, quantiles->p99_ns);
    json_put_optional(json, "max_ns", quantiles->samples, quantiles->max_ns);
}

struct quantity_text quantile_text(const struct quantiles *quantiles, int64_t ns)
{
    return quantiles->samples ? format_duration(ns) : (struct quantity_text){ "" };
}
