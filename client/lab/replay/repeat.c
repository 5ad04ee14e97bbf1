#include "client/lab/replay/repeat.h"

#include "base/json.h"

/*
 * Counts a full interval for the last job too, so that a periodic queue keeps its period from one
 * repeat to the next.
 */
static int64_t end_of(const struct trace *trace, const struct trace_series *series)
{
    int64_t interval_ns = MAX(series->every_ns, trace->queues[series->queue].contract.period_ns);
    double each_ns =
        MAX(trace_kernel_time(series) + (double)series->think_ns, (double)MAX(interval_ns, 1));
    double end_ns = (double)series->release_ns + each_ns * (double)series->count;

    if (series->until_ns)
        end_ns = MIN(end_ns, (double)series->until_ns);
    return (int64_t)MIN(end_ns, (double)JSON_INTEGER_MAX);
}

int64_t repeat_length(const struct trace *trace)
{
    int64_t length_ns = 0;

    for (const struct trace_series *series = trace->series;
         series < trace->series + trace->series_count; series++) {
        int64_t last_release_ns = series->release_ns + (series->count - 1) * series->every_ns;
        int64_t end_ns = MAX(end_of(trace, series), series->receipt.end_ns);

        length_ns = MAX(length_ns, MAX(end_ns, last_release_ns + 1));
    }
    return length_ns;
}

void repeat_shift_series(struct trace_series *series, int64_t start_ns, int64_t end_ns)
{
    int64_t last_ns = MAX(end_ns - 1, 1);

    series->release_ns += start_ns;
    series->until_ns = series->until_ns ? MIN(start_ns + series->until_ns, last_ns) : last_ns;
}
