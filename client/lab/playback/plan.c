#include "client/lab/playback/plan.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* A long recording may have more leasing programs than this, which then share contexts. */
    LEASE_CLIENT_CONTEXTS = 8,
};

/*
 * Each tenant gets a context. Context 0 goes to the default tenant or, if that has no queues, to
 * the first tenant that has any.
 */
static void give_tenants_contexts(struct replay_plan *plan)
{
    const struct trace *trace = &plan->trace;
    size_t home = SIZE_MAX;

    for (size_t i = 0; i < trace->queue_count; i++)
        home = MIN(home, trace->queues[i].tenant);
    for (size_t i = 0; i < trace->queue_count; i++)
        plan->contexts[i] = trace->queues[i].tenant - home;
}

static void give_lease_clients_contexts(struct replay_plan *plan)
{
    const struct trace *trace = &plan->trace;
    uint32_t pids[LEASE_CLIENT_CONTEXTS];
    size_t count = 0;

    for (const struct trace_series *series = trace->series;
         series < trace->series + trace->series_count; series++) {
        uint32_t pid = trace->queues[series->queue].pid;
        size_t which = 0;

        if (!series->leased || plan_is_gated(plan, series->queue))
            continue;
        while (which < MIN(count, LEASE_CLIENT_CONTEXTS) && (!pid || pids[which] != pid))
            which++;
        if (which == MIN(count, LEASE_CLIENT_CONTEXTS))
            which = count++ % LEASE_CLIENT_CONTEXTS;
        pids[which] = pid;
        plan->contexts[series->queue] = 1 + trace->tenant_count + which;
    }
}

int plan_assign_contexts(struct replay_plan *plan, struct reason *why)
{
    plan->contexts = calloc(plan->trace.queue_count + 1, sizeof(*plan->contexts));
    if (!plan->contexts)
        return fail_no_memory(why);
    give_tenants_contexts(plan);
    give_lease_clients_contexts(plan);
    return 0;
}

/* Returns the series' count, less the jobs that surely come after its end. */
static int64_t reachable_count(const struct replay_plan *plan, const struct trace_series *series)
{
    int64_t until_ns = plan_until_ns(plan, (struct planned_job){ .series = series });
    int64_t interval_ns = series->closed_loop ? series->think_ns : series->every_ns;

    /* Counts decide which jobs of two series wait for each other, so those counts must stay. */
    if (series->id || series->after_count || !interval_ns ||
        plan_laps(plan, series->queue).count > 1)
        return series->count;
    return MIN(series->count - 1, until_ns / interval_ns) + 1;
}

void plan_count_jobs(struct replay_plan *plan)
{
    struct trace *trace = &plan->trace;

    trace->job_count = 0;
    for (size_t i = 0; i < trace->queue_count; i++)
        trace->queues[i].job_count = 0;
    for (struct trace_series *series = trace->series; series < trace->series + trace->series_count;
         series++) {
        uint64_t count;

        series->count = reachable_count(plan, series);
        count = (uint64_t)(series->count * plan_laps(plan, series->queue).count);
        trace->queues[series->queue].job_count += count;
        trace->job_count += count;
    }
}

int plan_list_jobs(struct replay_plan *plan, struct reason *why)
{
    const struct trace *trace = &plan->trace;

    plan->first_of_series = calloc(trace->series_count + 1, sizeof(*plan->first_of_series));
    plan->awaited = calloc(trace->series_count + 1, sizeof(*plan->awaited));
    if (!plan->first_of_series || !plan->awaited)
        return fail_no_memory(why);
    for (size_t i = 0; i < trace->series_count; i++) {
        const struct trace_series *series = &trace->series[i];

        plan->first_of_series[i + 1] =
            plan->first_of_series[i] +
            (size_t)(series->count * plan_laps(plan, series->queue).count);
        for (size_t n = 0; n < series->after_count; n++) {
            const struct trace_series *earlier = trace_find_series(trace, series->after[n]);

            plan->awaited[earlier - trace->series] = true;
            plan->linked |= earlier->queue != series->queue;
        }
    }
    for (size_t i = 0; plan->linked && i < trace->series_count; i++)
        plan->awaited[i] |= trace->series[i].after_count > 0;
    return plan_assign_contexts(plan, why);
}

void plan_free_lists(struct replay_plan *plan)
{
    free(plan->first_of_series);
    free(plan->awaited);
    free(plan->contexts);
}

void plan_free(struct replay_plan *plan)
{
    plan_free_lists(plan);
    trace_free(&plan->trace);
    for (size_t i = 0; i < plan->source_count; i++)
        trace_free(&plan->sources[i]);
    free(plan->sources);
    free(plan->laps);
    *plan = (struct replay_plan){ 0 };
}

size_t plan_max_waiting(const struct replay_plan *plan)
{
    if (plan->trace.job_count <= plan->max_waiting)
        return SIZE_MAX;
    return MAX(plan->max_waiting / plan->trace.queue_count, 1);
}

size_t plan_job_index(const struct replay_plan *plan, struct planned_job job)
{
    return plan->first_of_series[job.series - plan->trace.series] +
           (size_t)(job.lap * job.series->count + job.ordinal);
}

/* A positive time never becomes 0. */
static int64_t at_speed(const struct replay_plan *plan, int64_t ns)
{
    if (plan->speed <= 0 || plan->speed == 1 || ns == NEVER)
        return ns;
    return MAX(llround((double)ns / plan->speed), ns > 0);
}

static int64_t lap_start_ns(const struct replay_plan *plan, struct planned_job job)
{
    return job.lap * plan_laps(plan, job.series->queue).length_ns;
}

int64_t plan_release_ns(const struct replay_plan *plan, struct planned_job job)
{
    return at_speed(plan, lap_start_ns(plan, job) + job.series->release_ns +
                              job.ordinal * job.series->every_ns);
}

int64_t plan_until_ns(const struct replay_plan *plan, struct planned_job job)
{
    int64_t own_ns = job.series->until_ns ? lap_start_ns(plan, job) + job.series->until_ns : NEVER;

    return at_speed(plan, plan->length_ns ? MIN(own_ns, MAX(plan->length_ns - 1, 1)) : own_ns);
}

struct planned_job plan_prerequisite(const struct replay_plan *plan, struct planned_job job,
                                     size_t index)
{
    const struct trace_series *earlier = trace_find_series(&plan->trace, job.series->after[index]);
    bool paired = earlier->count == job.series->count;

    return (struct planned_job){ earlier, job.lap, paired ? job.ordinal : earlier->count - 1 };
}

void plan_blame_queue(struct reason *why, const struct trace_queue *queue)
{
    char subject[NAME_MAX_BYTES + sizeof("queue \"\"")];
    int length = snprintf(subject, sizeof(subject), "queue \"%s\"", queue->name);

    if (strncmp(why->text, subject, (size_t)length) != 0)
        reason_prefix(why, "%s", subject);
}

bool trace_has_receipts(const struct trace *trace)
{
    for (size_t i = 0; i < trace->series_count; i++)
        if (trace->series[i].receipt.outcome != TRACE_NO_RECEIPT)
            return true;
    return false;
}
