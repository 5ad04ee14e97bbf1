#include "client/lab/simulator/recorded_waits.h"

#include <stdlib.h>
#include <string.h>

#include "base/timeslice.h"
#include "client/lab/simulator/machine.h"

/* The wait is negligible in a longer job, whose total kernel time might overflow an integer. */
#define LONGEST_DISCOUNTED_NS (60 * SEC)

struct recorded_job {
    struct trace_series *series;
    const struct trace_device *device;
    size_t context;
};

/*
 * Among the jobs that have started on a device, last is the job that ends latest, and other is the
 * job of any other context that ends latest.
 */
struct occupants {
    const struct recorded_job *last, *other;
};

static int64_t end_of(const struct recorded_job *job)
{
    return job ? job->series->receipt.end_ns : TRACE_UNKNOWN;
}

static void note_start(struct occupants *seen, const struct recorded_job *job)
{
    bool switches = seen->last && seen->last->context != job->context;

    if (end_of(job) > end_of(seen->last))
        *seen = (struct occupants){ job, switches ? seen->last : seen->other };
    else if (switches && end_of(job) > end_of(seen->other))
        seen->other = job;
}

/*
 * A periodic queue's context is loaded ahead of its jobs, if the neighbour's launches fit between
 * two releases.
 */
static bool was_preloaded(const struct contract *contract, const struct recorded_job *neighbour)
{
    return !contract->overlap && longest_launch(neighbour->series) < contract->period_ns;
}

/* On average, a job arrives halfway through the time slice of the context that it preempts. */
static int64_t wait_of(const struct trace *trace, const struct recorded_job *job,
                       struct occupants seen)
{
    const struct machine *machine = &hopper_machine;
    bool switches = seen.last && seen.last->context != job->context;
    const struct recorded_job *neighbour = switches ? seen.last : seen.other;

    if (!neighbour || was_preloaded(&trace->queues[job->series->queue].contract, neighbour))
        return 0;
    if (end_of(neighbour) > job->series->receipt.start_ns)
        return SHORTEST_SLICE_NS / 2 + machine->state_ns + machine->switch_ns;
    return switches ? machine->switch_ns : 0;
}

/* Shortens the job's kernels in proportion. A job shorter than the wait cannot have waited. */
static int shorten(struct trace *trace, struct trace_series *series, int64_t wait_ns,
                   struct reason *why)
{
    double total_ns = trace_kernel_time(series);
    const struct trace_step *kept;
    struct trace_step *steps;
    int64_t whole_ns;

    if (!wait_ns || total_ns <= (double)wait_ns || total_ns >= (double)LONGEST_DISCOUNTED_NS)
        return 0;
    steps = calloc(series->step_count, sizeof(*steps));
    if (!steps)
        return fail_no_memory(why);
    whole_ns = (int64_t)total_ns;
    for (size_t i = 0; i < series->step_count; i++) {
        steps[i] = series->steps[i];
        if (steps[i].kind == TRACE_KERNEL)
            steps[i].amount -= mul_div(steps[i].amount, wait_ns, whole_ns);
    }
    kept = trace_keep(trace, steps, series->step_count * sizeof(*steps));
    free(steps);
    if (!kept)
        return fail_no_memory(why);
    series->steps = kept;
    series->receipt.kernels_ns = MAX(series->receipt.kernels_ns - wait_ns, 0);
    return 0;
}

static int by_device_and_start(const void *left, const void *right)
{
    const struct recorded_job *a = left, *b = right;

    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    if (a->series->receipt.start_ns != b->series->receipt.start_ns)
        return a->series->receipt.start_ns < b->series->receipt.start_ns ? -1 : 1;
    return (a->series > b->series) - (a->series < b->series);
}

static size_t list_jobs(struct trace *trace, const size_t *contexts, struct recorded_job *jobs)
{
    size_t count = 0;

    for (struct trace_series *series = trace->series; series < trace->series + trace->series_count;
         series++) {
        const struct trace_device *device = trace_device_of(trace, series->queue);

        if (device && may_have_time_slices(device) && series->receipt.outcome &&
            series->receipt.start_ns != TRACE_UNKNOWN)
            jobs[count++] = (struct recorded_job){ series, device, contexts[series->queue] };
    }
    qsort(jobs, count, sizeof(*jobs), by_device_and_start);
    return count;
}

static int discount_jobs(struct trace *trace, const size_t *contexts, struct reason *why)
{
    struct recorded_job *jobs = calloc(trace->series_count + 1, sizeof(*jobs));
    struct occupants seen = { 0 };
    size_t count;
    int r = 0;

    if (!jobs)
        return fail_no_memory(why);
    count = list_jobs(trace, contexts, jobs);
    for (size_t i = 0; r == 0 && i < count; i++) {
        if (i && jobs[i].device != jobs[i - 1].device)
            seen = (struct occupants){ 0 };
        if (jobs[i].series->leased)
            r = shorten(trace, jobs[i].series, wait_of(trace, &jobs[i], seen), why);
        note_start(&seen, &jobs[i]);
    }
    free(jobs);
    return r;
}

int discount_recorded_waits(struct trace *trace, struct reason *why)
{
    struct replay_plan plan = { .trace = *trace };
    int r;

    if (!trace->header.preemption || !trace->header.origin ||
        strcmp(trace->header.origin, "record") != 0)
        return 0;
    r = plan_assign_contexts(&plan, why);
    if (r == 0)
        r = discount_jobs(trace, plan.contexts, why);
    plan_free_lists(&plan);
    return r;
}
