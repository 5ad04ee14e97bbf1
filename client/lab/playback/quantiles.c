#include "client/lab/playback/quantiles.h"

#include <stdlib.h>

#include "base/clock.h"

enum {
    MERGE_AFTER = 64, /* new times */
};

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

static void merge_equal_times(struct time_tally *tally)
{
    size_t kept = 0;

    qsort(tally->times, tally->length, sizeof(*tally->times), compare_times);
    for (size_t i = 0; i < tally->length; i++) {
        if (kept && tally->times[kept - 1].ns == tally->times[i].ns)
            tally->times[kept - 1].count += tally->times[i].count;
        else
            tally->times[kept++] = tally->times[i];
    }
    tally->length = tally->merged_length = kept;
}

/* Returns the merged entry for this time, or NULL. */
static struct tallied_time *find_merged(const struct time_tally *tally, int64_t ns)
{
    struct tallied_time *low = tally->times;

    for (size_t count = tally->merged_length; count > 1; count -= count / 2)
        if (low[count / 2].ns <= ns)
            low += count / 2;
    return tally->merged_length && low->ns == ns ? low : NULL;
}

/* A simulation repeats its times, and finding one costs far less than sorting it in. */
void time_tally_add(struct time_tally *tally, int64_t ns)
{
    struct tallied_time *known = find_merged(tally, ns);

    tally->samples++;
    if (known) {
        known->count++;
        return;
    }
    tally->times[tally->length++] = (struct tallied_time){ ns, 1 };
    if (tally->length > 2 * tally->merged_length + MERGE_AFTER)
        merge_equal_times(tally);
}

static int64_t tally_percentile(const struct time_tally *tally, unsigned percent)
{
    const struct tallied_time *time = tally->times;

    for (size_t rank = divide_up(tally->samples * percent, 100); rank > time->count; time++)
        rank -= time->count;
    return time->ns;
}

struct quantiles quantiles_of_tally(struct time_tally *tally)
{
    if (tally->samples == 0)
        return (struct quantiles){ 0 };
    merge_equal_times(tally);
    return (struct quantiles){ tally->samples, tally_percentile(tally, 50),
                               tally_percentile(tally, 99), tally_percentile(tally, 100) };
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
