#include "client/lab/playback/release_schedule.h"

#define OMITTED INT64_C(-1)

static int64_t traced_release_ns(const struct series_cursor *cursor)
{
    return cursor->series->release_ns + cursor->ordinal * cursor->series->every_ns;
}

static bool comes_before(const struct heap_node *left, const struct heap_node *right)
{
    const struct series_cursor *a = container_of(left, struct series_cursor, node);
    const struct series_cursor *b = container_of(right, struct series_cursor, node);

    return traced_release_ns(a) != traced_release_ns(b)
               ? traced_release_ns(a) < traced_release_ns(b)
               : a < b;
}

/* The queue must have a job left. If a lap has ended, this starts the next. */
static struct planned_job next_job(const struct replay_plan *plan, struct run *run, size_t queue)
{
    struct queue_result *own = &run->queues[queue];
    struct series_cursor *cursor = own->cursors.root ? NULL : own->last_series;

    own->cursors.before = comes_before;
    for (; cursor; cursor = cursor->earlier) {
        cursor->ordinal = 0;
        heap_push(&own->cursors, &cursor->node);
    }
    cursor = container_of(own->cursors.root, struct series_cursor, node);
    return (struct planned_job){ cursor->series,
                                 (int64_t)(own->next / plan_jobs_per_lap(plan, queue)),
                                 cursor->ordinal };
}

/* Moves past the next job, and past count - 1 more jobs of its series. */
static void advance(struct queue_result *own, int64_t count)
{
    struct series_cursor *cursor = container_of(own->cursors.root, struct series_cursor, node);

    heap_remove(&own->cursors, &cursor->node);
    own->next += (size_t)count;
    cursor->ordinal += count;
    if (cursor->ordinal < cursor->series->count)
        heap_push(&own->cursors, &cursor->node);
}

static void enter_number(const struct replay_plan *plan, struct run *run, struct planned_job job,
                         uint32_t number)
{
    if (!plan->summary_only || plan->awaited[job.series - plan->trace.series])
        run->numbers[plan_job_index(plan, job)] = number;
}

/* A series that has passed its end loses all its remaining jobs, of which others await the last. */
static void omit_rest(const struct replay_plan *plan, struct run *run, struct planned_job job)
{
    advance(&run->queues[job.series->queue], job.series->count - job.ordinal);
    enter_number(plan, run, job, JOB_OMITTED);
    job.ordinal = job.series->count - 1;
    enter_number(plan, run, job, JOB_OMITTED);
}

/* A leased job's gaps were its program's own time, so its loop must not run faster without them. */
static int64_t closed_gaps_ns(const struct run *run, const struct trace_series *series)
{
    double ns = 0;

    for (size_t i = 0; run->closes_gaps && series->leased && i < series->step_count; i++)
        ns += (double)series->steps[i].gap_ns * series->steps[i].count;
    return (int64_t)MIN(ns, (double)DEADLINE_MAX_NS);
}

static int64_t after_thinking(const struct run *run, const struct trace_series *series,
                              const struct job_result *awaited)
{
    if (!awaited->outcome)
        return NEVER;
    return time_after(awaited->end_ns, series->think_ns + closed_gaps_ns(run, awaited->series));
}

/*
 * Returns when the job is due, given one prerequisite. A closed-loop job is due one think time
 * after the prerequisite ends. Any other job keeps the trace's interval between the two releases.
 */
static int64_t due_after(const struct replay_plan *plan, const struct run *run,
                         struct planned_job job, struct planned_job earlier)
{
    uint32_t number = run->numbers[plan_job_index(plan, earlier)];
    const struct job_result *result;

    if (number == 0 || number == JOB_OMITTED)
        return number ? OMITTED : NEVER;
    result = &run->queues[earlier.series->queue].jobs[number - 1];
    if (job.series->closed_loop)
        return after_thinking(run, job.series, result);
    return plan_release_ns(plan, job) + result->release_ns - plan_release_ns(plan, earlier);
}

/* A lap starts only after the previous lap has ended, so a delayed queue builds no backlog. */
static int64_t due_in_later_lap(const struct replay_plan *plan, const struct queue_result *own,
                                struct planned_job job)
{
    const struct job_result *last = &own->jobs[own->released - 1];
    int64_t due_ns = last->release_ns;

    if (!job.series->closed_loop)
        due_ns += plan_release_ns(plan, job) - own->last_planned_ns;
    if (own->next % plan_jobs_per_lap(plan, job.series->queue) == 0)
        due_ns = MAX(due_ns, last->outcome ? last->end_ns : NEVER);
    return due_ns;
}

static int64_t due(const struct replay_plan *plan, const struct run *run, struct planned_job job)
{
    const struct trace_series *series = job.series;
    const struct queue_result *own = &run->queues[series->queue];
    const struct job_result *last = own->released ? &own->jobs[own->released - 1] : NULL;
    int64_t due_ns = last ? last->release_ns : 0;

    if (last && job.lap > 0)
        due_ns = due_in_later_lap(plan, own, job);
    for (size_t i = 0; i < series->after_count; i++) {
        int64_t after_ns = due_after(plan, run, job, plan_prerequisite(plan, job, i));

        if (after_ns == OMITTED)
            return OMITTED;
        due_ns = MAX(due_ns, after_ns);
    }
    if (series->after_count == 0)
        due_ns = MAX(due_ns, series->closed_loop && last ? after_thinking(run, series, last)
                                                         : plan_release_ns(plan, job));
    return due_ns != NEVER && due_ns > plan_until_ns(plan, job) ? OMITTED : due_ns;
}

int64_t release_next(const struct replay_plan *plan, struct run *run, size_t queue)
{
    struct queue_result *own = &run->queues[queue];

    while (own->next < plan->trace.queues[queue].job_count) {
        struct planned_job job = next_job(plan, run, queue);
        int64_t due_ns = due(plan, run, job);

        if (due_ns != OMITTED)
            return own->jobs[own->released].release_ns = due_ns;
        omit_rest(plan, run, job);
    }
    return NEVER;
}

void release_take(const struct replay_plan *plan, struct run *run, size_t queue,
                  struct release *release)
{
    struct queue_result *own = &run->queues[queue];
    struct planned_job job = next_job(plan, run, queue);

    release->result = &own->jobs[own->released++];
    release->result->series = job.series;
    release->after_count = 0;
    for (size_t i = 0; !job.series->closed_loop && i < job.series->after_count; i++) {
        struct planned_job earlier = plan_prerequisite(plan, job, i);
        uint32_t number = run->numbers[plan_job_index(plan, earlier)];
        const struct job_result *result = &run->queues[earlier.series->queue].jobs[number - 1];

        if (!job_was_finished(result))
            release->after[release->after_count++] = result;
    }
    own->last_planned_ns = plan_release_ns(plan, job);
    enter_number(plan, run, job, (uint32_t)own->released);
    advance(own, 1);
    run_forget_results(plan, own);
}
