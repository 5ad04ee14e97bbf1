#include "client/lab/playback/run.h"

#include <stdlib.h>
#include <sys/mman.h>

int run_create(struct run *run, const struct replay_plan *plan, struct reason *why)
{
    const struct trace *trace = &plan->trace;
    size_t bytes = MAX(trace->queue_count, 1) * sizeof(struct queue_result) +
                   trace->job_count * sizeof(struct job_result);
    void *shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct job_result *jobs;

    if (shared == MAP_FAILED)
        return fail_errno(why, "cannot make room for the results");
    *run = (struct run){ .queues = shared, .shared_bytes = bytes };
    jobs = (void *)(run->queues + trace->queue_count);
    for (size_t i = 0; i < trace->queue_count; i++) {
        run->queues[i].jobs = jobs;
        jobs += trace->queues[i].job_count;
    }
    return 0;
}

void run_destroy(struct run *run)
{
    if (run->queues)
        munmap(run->queues, run->shared_bytes);
    *run = (struct run){ 0 };
}

int summary_compute(struct summary *summary, const struct trace_job *jobs,
                    const struct job_result *results, size_t count, struct reason *why)
{
    int64_t *latencies = calloc(2 * count + 1, sizeof(*latencies)), *lags;
    int64_t first_release_ns = 0, last_end_ns = 0;
    size_t done = 0, lag_count = 0;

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
            lags[lag_count++] = result->submit_ns - result->release_ns;
        if (job_was_finished(result)) {
            latencies[done++] = result->end_ns - result->release_ns;
            last_end_ns = MAX(last_end_ns, result->end_ns);
        }
    }
    summary->misses = summary->outcomes[GPUARB_LATE] + summary->outcomes[GPUARB_SKIPPED];
    summary->held_back = summary->jobs - lag_count;
    summary->latency = quantiles_of_times(latencies, done);
    summary->lag = quantiles_of_times(lags, lag_count);
    if (done)
        summary->jobs_per_s = (double)done * SEC / (double)MAX(last_end_ns - first_release_ns, 1);
    free(latencies);
    return 0;
}
