#include "client/lab/playback/plan.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* A long recording may have more leasing programs than this, which then share contexts. */
    LEASE_CLIENT_CONTEXTS = 8,
};

static bool crosses_queues(const struct trace *trace, const struct trace_series *series)
{
    for (size_t i = 0; i < series->after_count; i++)
        if (trace_find_series(trace, series->after[i])->queue != series->queue)
            return true;
    return false;
}

static size_t place_in_numbers(const struct replay_plan *plan, const struct trace_series *series,
                               uint64_t ordinal)
{
    return plan->first_of_series[series - plan->trace.series] + ordinal;
}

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

int plan_list_jobs(struct replay_plan *plan, struct reason *why)
{
    const struct trace *trace = &plan->trace;

    plan->jobs = trace_list_jobs(trace);
    plan->first_of_series = calloc(trace->series_count + 1, sizeof(*plan->first_of_series));
    plan->numbers = calloc(trace->job_count + 1, sizeof(*plan->numbers));
    if (!plan->jobs || !plan->first_of_series || !plan->numbers)
        return fail_no_memory(why);
    for (size_t i = 0; i < trace->series_count; i++) {
        plan->first_of_series[i + 1] = plan->first_of_series[i] + (size_t)trace->series[i].count;
        plan->linked |= crosses_queues(trace, &trace->series[i]);
    }
    for (size_t i = 0; i < trace->queue_count; i++) {
        const struct trace_job *jobs = plan->jobs[i];

        for (uint32_t n = 0; n < trace->queues[i].job_count; n++)
            plan->numbers[place_in_numbers(plan, jobs[n].series, jobs[n].ordinal)] = n;
    }
    return plan_assign_contexts(plan, why);
}

void plan_free_lists(struct replay_plan *plan)
{
    free(plan->jobs);
    free(plan->first_of_series);
    free(plan->numbers);
    free(plan->contexts);
}

void plan_free(struct replay_plan *plan)
{
    plan_free_lists(plan);
    trace_free(&plan->trace);
    for (size_t i = 0; i < plan->source_count; i++)
        trace_free(&plan->sources[i]);
    free(plan->sources);
    free(plan->jobs_per_repeat);
    *plan = (struct replay_plan){ 0 };
}

size_t plan_max_waiting(const struct replay_plan *plan)
{
    if (plan->trace.job_count <= plan->max_waiting)
        return SIZE_MAX;
    return MAX(plan->max_waiting / plan->trace.queue_count, 1);
}

struct job_place plan_find_job(const struct replay_plan *plan, const struct trace_series *series,
                               uint64_t ordinal)
{
    return (struct job_place){ series->queue,
                               plan->numbers[place_in_numbers(plan, series, ordinal)] };
}

struct job_place plan_prerequisite(const struct replay_plan *plan, const struct trace_job *job,
                                   size_t index)
{
    const struct trace_series *earlier = trace_find_series(&plan->trace, job->series->after[index]);
    bool paired = earlier->count == job->series->count;

    return plan_find_job(plan, earlier, paired ? job->ordinal : (uint64_t)earlier->count - 1);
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
