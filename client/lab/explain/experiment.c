#include "client/lab/explain/experiment.h"

#include <stdlib.h>
#include <string.h>

enum {
    LAUNCHES_MAX = 100000, /* in one experiment */
    /* This many waves of blocks cost the simulator as much as one launch. */
    WAVES_PER_LAUNCH = 20,
};

static uint64_t launches_of(const struct experiment *experiment, const struct past_job *job)
{
    const struct trace_series *series = job->series;
    uint64_t launches = 0;

    if (!history_share_device(experiment->history->trace, experiment->queue, series->queue))
        return 0;
    for (size_t i = 0; i < series->step_count; i++) {
        const struct trace_step *step = &series->steps[i];
        int64_t waves = step->kind == TRACE_KERNEL ? step->amount / step->block_ns : 0;

        launches += step->count * (uint64_t)(1 + MIN(waves / WAVES_PER_LAUNCH, LAUNCHES_MAX));
    }
    return launches;
}

/* The window grows twice as fast into the past, because that is where the causes of a delay lie. */
struct experiment experiment_around(const struct history *history, const struct past_job *job)
{
    struct experiment experiment = { history, job->series->queue, job, .end = job + 1 };
    const struct past_job *first = history->jobs, *end = history->jobs + history->count;
    uint64_t launches = 0;

    for (unsigned turn = 0;
         launches < LAUNCHES_MAX && (experiment.first > first || experiment.end < end); turn++) {
        bool back = experiment.first > first && (turn % 3 || experiment.end == end);

        launches += launches_of(&experiment, back ? --experiment.first : experiment.end++);
    }
    return experiment;
}

struct variant experiment_baseline(const struct experiment *experiment)
{
    const struct trace *trace = experiment->history->trace;
    const struct trace_queue *queue = &trace->queues[experiment->queue];

    return (struct variant){ queue->contract, history_policy(experiment->history)->name,
                             experiment->history->preemption, .sliced = NO_QUEUE };
}

/* Replaces the run with a copy that has no cap. Equal copies get the same address. */
static int uncap_run(struct trace *copy, struct trace_run **run, struct reason *why)
{
    struct trace_run uncapped;

    memcpy(&uncapped, *run, sizeof(uncapped));
    uncapped.contract.cap = 0;
    *run = (struct trace_run *)trace_keep(copy, &uncapped, sizeof(uncapped));
    return *run ? 0 : fail_no_memory(why);
}

/*
 * Copies the device, tenants and queues. Every queue is copied, so that queue indices stay valid,
 * but queues on other devices get no jobs.
 */
static int copy_declarations(struct trace *copy, const struct experiment *experiment,
                             const struct variant *variant, struct reason *why)
{
    const struct trace *trace = experiment->history->trace;
    const struct trace_device *device = trace_device_of(trace, experiment->queue);
    const struct trace_queue *explained = &trace->queues[experiment->queue];
    int r = device ? trace_add_device(copy, device, why) : 0;

    for (size_t i = 0; r == 0 && i < trace->tenant_count; i++) {
        struct trace_tenant tenant = trace->tenants[i];

        if (variant->tenant_uncapped && explained->tenant == i + 1)
            tenant.cap = 0;
        r = trace_add_tenant(copy, &tenant, why);
    }
    for (size_t i = 0; r == 0 && i < trace->queue_count; i++) {
        struct trace_queue queue = trace->queues[i];

        if (i == experiment->queue)
            queue.contract = variant->contract;
        if (variant->run_uncapped && queue.run == explained->run) {
            queue.contract.cap = queue.stands_for_run ? 0 : queue.contract.cap;
            r = uncap_run(copy, &queue.run, why);
        }
        if (r == 0 && variant->class_uncapped && queue.class_run == explained->class_run)
            r = uncap_run(copy, &queue.class_run, why);
        if (r == 0)
            r = trace_add_queue(copy, &queue, why);
    }
    if (r == 0)
        trace_spread_run_terms(copy, experiment->queue);
    return r;
}

/* The part of a series that lies in the window: its number of jobs, and the first release. */
struct excerpt {
    int64_t count, release_ns;
};

static void tally_excerpts(struct excerpt *excerpts, const struct experiment *experiment)
{
    const struct history *history = experiment->history;
    const struct trace *trace = history->trace;

    for (const struct past_job *job = history->jobs; job < experiment->end; job++) {
        struct excerpt *excerpt = &excerpts[job->series - trace->series];
        bool under_way = job->start_ns <= experiment->first->release_ns &&
                         job->end_ns > experiment->first->release_ns;

        if ((job >= experiment->first || under_way) &&
            history_share_device(trace, experiment->queue, job->series->queue) &&
            excerpt->count++ == 0)
            excerpt->release_ns = job->release_ns;
    }
}

static const struct trace_step *sliceable_steps(struct trace *copy,
                                                const struct trace_series *series)
{
    struct trace_step *steps = calloc(series->step_count, sizeof(*steps));
    const struct trace_step *kept;

    if (!steps)
        return NULL;
    for (size_t i = 0; i < series->step_count; i++) {
        steps[i] = series->steps[i];
        steps[i].sliceable = steps[i].kind == TRACE_KERNEL;
    }
    kept = trace_keep(copy, steps, series->step_count * sizeof(*steps));
    free(steps);
    return kept;
}

/* Drops the prerequisites that lie outside the window. Returns false if memory runs out. */
static bool keep_prerequisites(struct trace *copy, struct trace_series *series)
{
    int64_t ids[AFTER_MAX];
    size_t count = 0;

    for (size_t i = 0; i < MIN(series->after_count, AFTER_MAX); i++)
        if (trace_find_series(copy, series->after[i]))
            ids[count++] = series->after[i];
    if (count == series->after_count)
        return true;
    series->closed_loop &= count > 0;
    series->after_count = count;
    series->after = count ? trace_keep(copy, ids, count * sizeof(*ids)) : NULL;
    return series->after || count == 0;
}

static int copy_jobs(struct trace *copy, const struct experiment *experiment,
                     const struct variant *variant, struct reason *why)
{
    const struct trace *trace = experiment->history->trace;
    struct excerpt *excerpts = calloc(trace->series_count, sizeof(*excerpts));
    int r = 0;

    if (!excerpts)
        return fail_no_memory(why);
    tally_excerpts(excerpts, experiment);
    for (size_t i = 0; r == 0 && i < trace->series_count; i++) {
        struct trace_series series;

        if (excerpts[i].count == 0)
            continue;
        series = trace->series[i];
        series.count = excerpts[i].count;
        series.release_ns = excerpts[i].release_ns;
        if (series.queue == experiment->queue && variant->raised)
            series.terms.has_priority &= series.terms.priority > variant->contract.priority;
        if (series.queue == variant->sliced)
            series.steps = sliceable_steps(copy, &series);
        r = series.steps && keep_prerequisites(copy, &series) ? trace_add_series(copy, &series, why)
                                                              : fail_no_memory(why);
    }
    free(excerpts);
    return r;
}

static bool changes_claims(const struct contract *a, const struct contract *b)
{
    return a->budget_ns != b->budget_ns || a->exclusive > b->exclusive;
}

int experiment_run(const struct experiment *experiment, const struct variant *variant,
                   struct queue_stats *figures, struct reason *why)
{
    struct history played = { 0 };
    const struct trace *trace = experiment->history->trace;
    struct replay_plan plan = {
        .trace.header.origin = trace->header.origin,
        .claims_must_fit =
            changes_claims(&variant->contract, &trace->queues[experiment->queue].contract),
    };
    int r = copy_declarations(&plan.trace, experiment, variant, why);

    if (r == 0)
        r = copy_jobs(&plan.trace, experiment, variant, why);
    if (r == 0)
        r = history_from_simulation(&played, &plan, variant->policy, variant->preemption, why);
    if (r == 0)
        r = history_stats(&played, true, figures, why);
    for (size_t i = 0; i < trace->queue_count; i++)
        figures[i].worst = NULL; /* it pointed into the history */
    free(played.jobs);
    plan_free(&plan);
    return r;
}
