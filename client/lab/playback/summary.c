#include "client/lab/playback/summary.h"

#include <stdlib.h>

#include "base/clock.h"

static int by_time(const void *left, const void *right)
{
    const int64_t *a = left, *b = right;

    return (*a > *b) - (*a < *b);
}

void sort_times(int64_t *times, size_t count)
{
    qsort(times, count, sizeof(*times), by_time);
}

int64_t percentile(const int64_t *sorted, size_t count, unsigned percent)
{
    return sorted[divide_up(count * percent, 100) - 1];
}

static struct quantiles quantiles_of(int64_t *times, size_t count)
{
    if (count == 0)
        return (struct quantiles){ 0 };
    sort_times(times, count);
    return (struct quantiles){ count, percentile(times, count, 50), percentile(times, count, 99),
                               times[count - 1] };
}

int summary_compute(struct summary *summary, const struct trace_job *jobs,
                    const struct job_result *results, size_t count, struct reason *why)
{
    int64_t *latencies = calloc(2 * count + 1, sizeof(*latencies)), *lags;
    int64_t first_release_ns = 0, last_end_ns = 0;
    size_t done = 0, punctual = 0;

    *summary = (struct summary){ 0 };
    if (!latencies)
        return fail_no_memory(why);
    lags = latencies + count;
    for (size_t i = 0; i < count; i++) {
        const struct job_result *result = &results[i];

        if (result->omitted)
            continue;
        if (summary->jobs++ == 0)
            first_release_ns = result->release_ns;
        summary->outcomes[MIN(result->outcome, GPUARB_FAILED)]++;
        summary->has_deadlines |= jobs[i].deadline_ns > 0;
        if (!result->held_back)
            lags[punctual++] = result->submit_ns - result->release_ns;
        if (job_was_finished(result)) {
            latencies[done++] = result->end_ns - result->release_ns;
            last_end_ns = MAX(last_end_ns, result->end_ns);
        }
    }
    summary->misses = summary->outcomes[GPUARB_LATE] + summary->outcomes[GPUARB_SKIPPED];
    summary->held_back = summary->jobs - punctual;
    summary->latency = quantiles_of(latencies, done);
    summary->lag = quantiles_of(lags, punctual);
    if (done)
        summary->jobs_per_s = (double)done * SEC / (double)MAX(last_end_ns - first_release_ns, 1);
    free(latencies);
    return 0;
}
