#include "client/lab/playback/release_schedule.h"

#define OMITTED INT64_C(-1)

static const struct job_result *result_at(const struct run *run, struct job_place place)
{
    return &run->queues[place.queue].jobs[place.number];
}

static int64_t after_thinking(const struct trace_series *series, const struct job_result *awaited)
{
    return awaited->outcome ? time_after(awaited->end_ns, series->think_ns) : NEVER;
}

/*
 * Returns when the job is due, given one prerequisite. A closed-loop job is due one think time
 * after the prerequisite ends. Any other job keeps the trace's interval between the two releases.
 */
static int64_t due_after(const struct replay_plan *plan, const struct run *run,
                         const struct trace_job *job, struct job_place earlier)
{
    const struct job_result *result = result_at(run, earlier);

    if (earlier.number >= run->queues[earlier.queue].next)
        return NEVER;
    if (result->omitted)
        return OMITTED;
    if (job->series->closed_loop)
        return after_thinking(job->series, result);
    return job->release_ns + result->release_ns -
           plan->jobs[earlier.queue][earlier.number].release_ns;
}

/*
 * With --for, each repeat of the trace starts only after the previous repeat has ended, so a
 * delayed queue builds no backlog.
 */
static int64_t due_in_later_repeat(const struct replay_plan *plan, const struct queue_result *own,
                                   size_t queue)
{
    const struct trace_job *jobs = plan->jobs[queue];
    const struct job_result *last = &own->jobs[own->last_released];
    int64_t due_ns = last->release_ns;

    if (!jobs[own->next].series->closed_loop)
        due_ns += jobs[own->next].release_ns - jobs[own->last_released].release_ns;
    if (own->next % plan->jobs_per_repeat[queue] == 0)
        due_ns = MAX(due_ns, last->outcome ? last->end_ns : NEVER);
    return due_ns;
}

static int64_t due(const struct replay_plan *plan, const struct run *run, size_t queue)
{
    const struct queue_result *own = &run->queues[queue];
    const struct job_result *last = own->released ? &own->jobs[own->last_released] : NULL;
    const struct trace_job *job = &plan->jobs[queue][own->next];
    const struct trace_series *series = job->series;
    int64_t due_ns = last ? last->release_ns : 0;

    if (last && plan->jobs_per_repeat && own->next >= plan->jobs_per_repeat[queue])
        due_ns = due_in_later_repeat(plan, own, queue);
    for (size_t i = 0; i < series->after_count; i++) {
        int64_t after_ns = due_after(plan, run, job, plan_prerequisite(plan, job, i));

        if (after_ns == OMITTED)
            return OMITTED;
        due_ns = MAX(due_ns, after_ns);
    }
    if (series->after_count == 0)
        due_ns = MAX(due_ns,
                     series->closed_loop && last ? after_thinking(series, last) : job->release_ns);
    return series->until_ns && due_ns != NEVER && due_ns > series->until_ns ? OMITTED : due_ns;
}

int64_t release_next(const struct replay_plan *plan, struct run *run, size_t queue)
{
    struct queue_result *own = &run->queues[queue];

    for (; own->next < plan->trace.queues[queue].job_count; own->next++) {
        struct job_result *result = &own->jobs[own->next];

        result->release_ns = due(plan, run, queue);
        if (result->release_ns != OMITTED)
            return result->release_ns;
        result->omitted = true;
    }
    return NEVER;
}

size_t release_take(struct run *run, size_t queue)
{
    struct queue_result *own = &run->queues[queue];

    own->released++;
    own->last_released = own->next;
    return own->next++;
}

size_t release_prerequisites(const struct replay_plan *plan, const struct run *run,
                             struct job_place place,
                             const struct job_result *prerequisites[AFTER_MAX])
{
    const struct trace_job *job = &plan->jobs[place.queue][place.number];
    size_t count = 0;

    for (size_t i = 0; !job->series->closed_loop && i < job->series->after_count; i++) {
        const struct job_result *result = result_at(run, plan_prerequisite(plan, job, i));

        if (!job_was_finished(result))
            prerequisites[count++] = result;
    }
    return count;
}
