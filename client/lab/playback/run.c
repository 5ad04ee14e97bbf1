#include "client/lab/playback/run.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/lab/trace/progress.h"

enum {
    FORGET_EVERY = 4096, /* jobs */
};

static void list_series(struct run *run, const struct replay_plan *plan)
{
    for (size_t i = 0; i < plan->trace.series_count; i++) {
        const struct trace_series *series = &plan->trace.series[i];
        struct queue_result *queue = &run->queues[series->queue];
        int64_t until_ns = plan_until_ns(
            plan, (struct planned_job){ series, .lap = plan_laps(plan, series->queue).count - 1 });

        run->cursors[i] = (struct series_cursor){ .series = series, .earlier = queue->last_series };
        queue->last_series = &run->cursors[i];
        queue->may_forget &= !plan->awaited[i];
        run->until_ns = MAX(run->until_ns, until_ns == NEVER ? 0 : until_ns);
    }
}

/* The mapping has room for every job, but only the pages that are used take memory. */
int run_create(struct run *run, const struct replay_plan *plan, struct reason *why)
{
    const struct trace *trace = &plan->trace;
    size_t per_job =
        sizeof(struct job_result) + sizeof(struct tallied_time) + sizeof(*run->numbers);
    size_t bytes = trace->queue_count * sizeof(struct queue_result) + trace->job_count * per_job +
                   sizeof(*run->claims_conflict);
    void *shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    struct job_result *jobs;
    struct tallied_time *latencies;

    if (shared == MAP_FAILED)
        return fail_errno(why, "cannot make room for the results");
    *run = (struct run){ .queues = shared, .shared_bytes = bytes };
    jobs = (void *)(run->queues + trace->queue_count);
    latencies = (void *)(jobs + trace->job_count);
    run->numbers = (void *)(latencies + trace->job_count);
    run->claims_conflict = (void *)(run->numbers + trace->job_count);
    for (size_t i = 0; i < trace->queue_count; i++) {
        run->queues[i].jobs = jobs;
        run->queues[i].latencies.times = latencies;
        run->queues[i].may_forget = plan->summary_only;
        jobs += trace->queues[i].job_count;
        latencies += trace->queues[i].job_count;
    }
    run->cursors = calloc(trace->series_count + 1, sizeof(*run->cursors));
    if (!run->cursors)
        return fail_no_memory(why);
    list_series(run, plan);
    return 0;
}

void run_destroy(struct run *run)
{
    if (run->queues)
        munmap(run->queues, run->shared_bytes);
    free(run->cursors);
    *run = (struct run){ 0 };
}

static void tally_miss(struct summary *summary, const struct job_result *result)
{
    for (struct miss_tally *tally = summary->missed_behind;
         tally < summary->missed_behind + HOLDERS_KEPT; tally++) {
        if (tally->misses && tally->held_by != result->held_by)
            continue;
        *tally = (struct miss_tally){ result->held_by, tally->misses + 1,
                                      MAX(tally->longest_held_ns, result->held_ns) };
        return;
    }
}

static void summary_add(const struct replay_plan *plan, struct queue_result *queue,
                        const struct job_result *result)
{
    struct summary *summary = &queue->summary;

    if (summary->jobs++ == 0)
        queue->first_release_ns = result->release_ns;
    summary->outcomes[MIN(result->outcome, GPUARB_FAILED)]++;
    summary->has_deadlines |= trace_deadline(&plan->trace, result->series, 0) > 0;
    summary->held_back += result->held_back;
    if ((result->outcome == GPUARB_LATE || result->outcome == GPUARB_SKIPPED) && result->held_by &&
        result->held_by != HELD_BY_OUTSIDER)
        tally_miss(summary, result);

    /* A queue that drops all its later jobs must not get the throughput of its first few. */
    queue->last_end_ns = MAX(queue->last_end_ns, result->release_ns);
    if (job_was_finished(result)) {
        time_tally_add(&queue->latencies, result->end_ns - result->release_ns);
        queue->last_end_ns = MAX(queue->last_end_ns, result->end_ns);
    }
}

void run_forget_results(const struct replay_plan *plan, struct queue_result *queue)
{
    size_t page = (size_t)getpagesize(), before = queue->summed / FORGET_EVERY;
    char *start = (char *)queue->jobs, *end;

    while (queue->may_forget && queue->summed + 1 < queue->released &&
           queue->jobs[queue->summed].outcome)
        summary_add(plan, queue, &queue->jobs[queue->summed++]);
    if (queue->summed / FORGET_EVERY == before)
        return;

    /* The first and the last page may also hold results that are still needed. */
    start += -(uintptr_t)start % page;
    end = (char *)&queue->jobs[queue->summed];
    start += before ? ((before - 1) * FORGET_EVERY * sizeof(*queue->jobs)) / page * page : 0;
    madvise(start, (size_t)(end - start) / page * page, MADV_REMOVE);
}

void run_summarize(const struct replay_plan *plan, struct queue_result *queue)
{
    struct summary *summary = &queue->summary;
    struct time_tally lags = { .times = queue->latencies.times }; /* unused until jobs are summed */

    for (size_t i = queue->summed; !plan->summary_only && i < queue->released; i++)
        if (!queue->jobs[i].held_back)
            time_tally_add(&lags, queue->jobs[i].submit_ns - queue->jobs[i].release_ns);
    summary->lag = quantiles_of_tally(&lags);
    while (queue->summed < queue->released)
        summary_add(plan, queue, &queue->jobs[queue->summed++]);
    summary->misses = summary->outcomes[GPUARB_LATE] + summary->outcomes[GPUARB_SKIPPED];
    summary->latency = quantiles_of_tally(&queue->latencies);
    summary->jobs_per_s = (double)summary->latency.samples * SEC /
                          (double)MAX(queue->last_end_ns - queue->first_release_ns, 1);
}

void run_show_progress(const struct replay_plan *plan, const struct run *run, int64_t played_ns)
{
    int64_t ended = 0, jobs = (int64_t)plan->trace.job_count;

    if (!progress_is_due())
        return;
    for (size_t i = 0; i < plan->trace.queue_count; i++)
        ended += (int64_t)atomic_load_explicit(&run->queues[i].ended, memory_order_relaxed);
    if (run->until_ns)
        ended = MAX(ended, mul_div(jobs, MIN(played_ns, run->until_ns), run->until_ns));
    progress_set(ended, jobs);
}
