/*
 * Writes a DISB workload's jobs. DISB drops a request when the next one is due, so that instant is
 * each job's deadline, and the queue skips late jobs. A task that others depend on drops nothing.
 */
#include <math.h>

#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"
#include "client/lab/import/disb.h"
#include "client/lab/import/number.h"

enum {
    REAL_TIME_PRIORITY = 50,
};

static bool is_real_time(const struct disb_task *task)
{
    size_t length = strlen(task->id);

    return length >= 3 && strcasecmp(task->id + length - 3, "_rt") == 0;
}

static bool skips(const struct disb_task *task)
{
    return !task->needed && task->load != LOAD_CONTINUOUS && task->load != LOAD_DEPENDENT;
}

static int64_t interval_of(const struct disb_task *task)
{
    return task->microhertz ? MAX(1000000 * SEC / task->microhertz, 1) : 0;
}

static int begin_task(struct disb *disb, struct disb_task *task, struct reason *why)
{
    struct trace_queue queue = { .contract.skip_late = skips(task) };
    int64_t interval_ns = task->load == LOAD_PERIODIC ? interval_of(task) : 0;
    int r = import_cost_step(disb->conversion, task->id, *task->model ? task->model : NULL,
                             &task->step, why);

    if (r < 0)
        return r;
    snprintf(queue.name, sizeof(queue.name), "%.*s",
             (int)text_length_within(task->id, NAME_MAX_BYTES), task->id);
    queue.contract.priority = is_real_time(task) ? REAL_TIME_PRIORITY : 0;
    if (skips(task))
        queue.contract.deadline_ns = MIN(interval_ns, IMPORT_STEP_MAX_NS);
    if (is_real_time(task) && interval_ns >= MSEC && interval_ns <= 10 * SEC)
        queue.contract.period_ns = interval_ns;
    task->step.name = task->model;
    task->queue = import_write_queue(disb->conversion, queue, task->step.amount);
    return 0;
}

/* A job that others depend on needs an id, so such a series is written one job per line. */
static int write_series(struct disb *disb, struct disb_task *task, struct trace_series series,
                        struct reason *why)
{
    int64_t count = series.count,
            every_ns = series.closed_loop ? task->step.amount : series.every_ns;
    int r = import_check_jobs(disb->conversion, (double)count, why);

    series.queue = task->queue;
    series.steps = &task->step;
    series.step_count = 1;
    if (r < 0 || count == 0)
        return r;
    task->job_count += count;
    if (!task->needed)
        return import_write_jobs(disb->conversion, series, why);
    series.count = 1;
    series.every_ns = 0;
    for (int64_t i = 0; r == 0 && i < count; i++, series.release_ns += every_ns) {
        series.id = ++disb->last_id;
        r = import_write_jobs(disb->conversion, series, why);
    }
    return r;
}

static int write_periodic(struct disb *disb, struct disb_task *task, struct reason *why)
{
    struct trace_series series = { .every_ns = interval_of(task) };

    for (const struct disb_task *other = disb->tasks; task->staggered && other < task; other++)
        if (other->staggered && other->microhertz == task->microhertz)
            series.release_ns += other->step.amount;
    if (series.every_ns && series.release_ns < disb->end_ns)
        series.count = (int64_t)divide_up((uint64_t)(disb->end_ns - series.release_ns),
                                          (uint64_t)series.every_ns);
    return write_series(disb, task, series, why);
}

static int write_continuous(struct disb *disb, struct disb_task *task, struct reason *why)
{
    const struct trace_series series = {
        .count = (int64_t)divide_up((uint64_t)disb->end_ns, (uint64_t)task->step.amount),
        .closed_loop = true,
        .until_ns = disb->end_ns,
    };

    return write_series(disb, task, series, why);
}

/* next_ns is 0 for the last arrival. */
static int write_arrival(struct disb *disb, struct disb_task *task, int64_t ns, int64_t next_ns,
                         struct reason *why)
{
    struct trace_series series = { .release_ns = ns, .count = 1 };

    if (skips(task) && next_ns)
        series.terms.deadline_ns = MIN(next_ns - ns, IMPORT_STEP_MAX_NS);
    return write_series(disb, task, series, why);
}

/* The seed is the task's index, so that a workload always gives the same trace. */
static int write_poisson(struct disb *disb, struct disb_task *task, struct reason *why)
{
    const uint64_t choices = UINT64_C(1) << 53;
    uint64_t random = task->queue;
    double mean_ns = (double)interval_of(task);
    int r = import_check_jobs(disb->conversion, mean_ns ? (double)disb->end_ns / mean_ns : 0, why);

    for (int64_t ns = 0, next_ns; r == 0 && mean_ns && ns < disb->end_ns; ns = next_ns) {
        double uniform = (double)(1 + random_below(&random, choices)) / (double)choices;

        next_ns = ns + MAX(llround(-mean_ns * log(uniform)), 1);
        r = write_arrival(disb, task, ns, next_ns, why);
    }
    return r;
}

static int write_traced(struct disb *disb, struct disb_task *task, struct reason *why)
{
    const int64_t *times = task->arrivals_ns; /* a 0 follows the last arrival */
    size_t i = 0, later = 0;
    int r = 0;

    for (; r == 0 && i < task->arrival_count && times[i] < disb->end_ns; i++) {
        while (later < task->arrival_count && times[later] <= times[i])
            later++;
        r = write_arrival(disb, task, times[i], times[later], why);
    }
    import_omit(disb->conversion, task->arrival_count - i, "arrivals after the workload's end");
    return r;
}

/* The task's nth job runs after the nth job of each task that it depends on. */
static int write_dependent(struct disb *disb, struct disb_task *task, struct reason *why)
{
    int64_t after[AFTER_MAX], count = INT64_MAX;
    const struct trace_series series = {
        .count = 1, .after = after, .after_count = task->need_count, .closed_loop = true
    };
    int r = 0;

    for (size_t i = 0; i < task->need_count; i++)
        count = MIN(count, disb->tasks[task->needs[i]].job_count);
    for (int64_t job = 0; r == 0 && job < count; job++) {
        for (size_t i = 0; i < task->need_count; i++)
            after[i] = disb->tasks[task->needs[i]].first_id + job;
        r = write_series(disb, task, series, why);
    }
    return r;
}

static bool is_ready(const struct disb *disb, const struct disb_task *task)
{
    for (size_t i = 0; i < task->need_count; i++)
        if (!disb->tasks[task->needs[i]].written)
            return false;
    return !task->written;
}

static int write_next_task(struct disb *disb, struct reason *why)
{
    static int (*const writers[])(struct disb *, struct disb_task *, struct reason *) = {
        [LOAD_PERIODIC] = write_periodic,     [LOAD_POISSON] = write_poisson,
        [LOAD_CONTINUOUS] = write_continuous, [LOAD_TRACE] = write_traced,
        [LOAD_DEPENDENT] = write_dependent,
    };

    for (struct disb_task *task = disb->tasks; task < disb->tasks + disb->task_count; task++) {
        if (is_ready(disb, task)) {
            task->written = true;
            task->first_id = disb->last_id + 1;
            return writers[task->load](disb, task, why);
        }
    }
    return fail(why, -EINVAL, "%s: its tasks depend on each other in a circle",
                disb->conversion->input.name);
}

static int check_cost_names(const struct disb *disb, struct reason *why)
{
    const struct import_settings *settings = &disb->conversion->settings;

    for (size_t i = 0; i < settings->cost_count; i++) {
        const char *name = settings->costs[i].name;
        bool known = !*name;

        for (size_t n = 0; n < disb->task_count; n++)
            known |=
                strcmp(name, disb->tasks[n].id) == 0 || strcmp(name, disb->tasks[n].model) == 0;
        if (!known)
            return fail(why, -EINVAL, "--cost names %s, which is no task or model of %s",
                        text_quote(name).text, disb->conversion->input.name);
    }
    return 0;
}

int disb_write(struct disb *disb, const char *seconds, struct reason *why)
{
    struct conversion *conversion = disb->conversion;
    int64_t length_ns = conversion->settings.length_ns;
    struct number time;
    int r = check_cost_names(disb, why);

    if (number_read((struct text_span){ seconds, strlen(seconds) }, SEC, &time) < 0 ||
        time.value <= 0 || time.value > JSON_INTEGER_MAX)
        return fail(why, -EINVAL, "%s: a DISB workload needs \"time\", its length in seconds%s%s",
                    conversion->input.name, *seconds ? ", not " : "",
                    *seconds ? text_quote(seconds).text : "");
    disb->end_ns = length_ns ? MIN(time.value, length_ns) : time.value;
    for (size_t i = 0; r == 0 && i < disb->task_count; i++) {
        r = begin_task(disb, &disb->tasks[i], why);
        if (skips(&disb->tasks[i]))
            import_add_note(conversion,
                            "As in DISB, a request is skipped once the next one is due.");
        if (disb->tasks[i].load == LOAD_CONTINUOUS)
            import_add_note(conversion, "A closed loop is counted as if it had the GPU to itself.");
    }
    for (size_t i = 0; r == 0 && i < disb->task_count; i++)
        r = write_next_task(disb, why);
    return r;
}
