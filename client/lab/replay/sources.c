#include "client/lab/replay/sources.h"

#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "base/json.h"
#include "base/units.h"
#include "client/ctl/command.h"
#include "client/lab/simulator/recorded_waits.h"

static int load(const struct replay_plan *plan, struct trace *trace, const char *path,
                struct reason *why)
{
    bool piped = strcmp(path, "-") == 0;
    const char *name = piped ? "standard input" : path;
    int r = piped ? trace_read(trace, stdin, name, why) : trace_load(trace, path, why);

    if (r < 0)
        return r;
    trace_warn(trace, name, stderr);
    if (!trace->job_count)
        return fail(why, -EINVAL, "%s has no jobs", name);
    return plan->discounts_waits ? discount_recorded_waits(trace, why) : 0;
}

static bool same_terms(const struct trace_tenant *a, const struct trace_tenant *b)
{
    return a->weight == b->weight && a->cap == b->cap && a->min == b->min &&
           a->has_own_priorities == b->has_own_priorities && a->priority == b->priority &&
           strcmp(a->user, b->user) == 0 && a->user_weight == b->user_weight;
}

static int merge_tenant(struct trace *all, const struct trace_tenant *tenant, size_t *value,
                        struct reason *why)
{
    size_t known = trace_find_tenant(all, tenant->name);

    *value = known ? known : all->tenant_count + 1;
    if (known && !same_terms(&all->tenants[known - 1], tenant))
        return fail(why, -EINVAL,
                    "tenant \"%s\" has another weight, cap or other term in an earlier trace",
                    tenant->name);
    return known ? 0 : trace_add_tenant(all, tenant, why);
}

static bool has_queue(const void *trace, const char *name)
{
    return trace_find_queue(trace, name);
}

static int merge_queue(struct trace *all, const struct trace *part, size_t index, const char *path,
                       struct reason *why)
{
    struct trace_queue queue = part->queues[index];
    int r =
        queue.tenant ? merge_tenant(all, &part->tenants[queue.tenant - 1], &queue.tenant, why) : 0;

    trace_make_name_unique(queue.name, has_queue, all);
    if (strcmp(queue.name, part->queues[index].name) != 0)
        notice("queue \"%s\" of %s is called \"%s\"", part->queues[index].name, path, queue.name);
    return r < 0 ? r : trace_add_queue(all, &queue, why);
}

/*
 * Ids are unique only within one file, so each series gets its position in the merged trace as its
 * new id.
 */
static int merge_series(struct trace *all, const struct trace *part, size_t index,
                        struct reason *why)
{
    struct trace_series series = part->series[index];
    int64_t first_id = 1 + (int64_t)(all->series_count - index), after[AFTER_MAX];

    for (size_t i = 0; i < series.after_count; i++)
        after[i] = first_id + (trace_find_series(part, series.after[i]) - part->series);
    if (series.after_count)
        series.after = trace_keep(all, after, series.after_count * sizeof(*after));
    if (series.after_count && !series.after)
        return fail_no_memory(why);
    series.id = series.id ? first_id + (int64_t)index : 0;
    series.queue += all->queue_count - part->queue_count;
    return trace_add_series(all, &series, why);
}

/*
 * Counts a full interval for the last job too, so that a periodic queue keeps its period from one
 * lap to the next.
 */
static int64_t end_of(const struct trace *trace, const struct trace_series *series)
{
    int64_t interval_ns = MAX(series->every_ns, trace->queues[series->queue].contract.period_ns);
    double each_ns =
        MAX(trace_kernel_time(series) + (double)series->think_ns, (double)MAX(interval_ns, 1));
    double end_ns = (double)series->release_ns + each_ns * (double)series->count;

    if (series->until_ns)
        end_ns = MIN(end_ns, (double)series->until_ns);
    return (int64_t)MIN(end_ns, (double)JSON_INTEGER_MAX);
}

/*
 * Returns the length of one lap of --for: how long the trace
 * took or, without receipts, how long it would take alone. The result is always later than the
 * trace's last release.
 */
static int64_t lap_length(const struct trace *trace)
{
    int64_t length_ns = 1;

    for (const struct trace_series *series = trace->series;
         series < trace->series + trace->series_count; series++) {
        int64_t last_release_ns = series->release_ns + (series->count - 1) * series->every_ns;
        int64_t end_ns = MAX(end_of(trace, series), series->receipt.end_ns);

        length_ns = MAX(length_ns, MAX(end_ns, last_release_ns + 1));
    }
    return length_ns;
}

static int add_laps(struct replay_plan *plan, const struct trace *part, struct reason *why)
{
    struct laps laps = { .length_ns = lap_length(part) };
    size_t listed = plan->trace.queue_count - part->queue_count;
    int r = 0;

    laps.count = (int64_t)divide_up((uint64_t)plan->length_ns, (uint64_t)laps.length_ns);
    if (laps.count > 1 && (uint64_t)laps.count > REPLAY_JOBS_MAX / part->job_count)
        return fail(why, -E2BIG,
                    "it lasts %s, so --for would make more than the %d jobs that a replay takes",
                    format_duration(laps.length_ns).text, REPLAY_JOBS_MAX);
    while (r == 0 && listed < plan->trace.queue_count)
        r = array_append((void *)&plan->laps, &listed, &laps, sizeof(laps), why);
    return r;
}

static int merge(struct replay_plan *plan, const struct trace *part, const char *path,
                 struct reason *why)
{
    struct trace *all = &plan->trace;
    int r = 0;

    for (size_t i = 0; r == 0 && i < part->queue_count; i++)
        r = merge_queue(all, part, i, path, why);
    for (size_t i = 0; r == 0 && i < part->series_count; i++)
        r = merge_series(all, part, i, why);
    if (r == 0 && plan->length_ns)
        r = add_laps(plan, part, why);
    if (part->header.origin)
        all->header.origin = part->header.origin;
    all->header.preemption |= part->header.preemption;
    return r < 0 ? fail_in(why, r, "%s", path) : 0;
}

static int load_merged(struct replay_plan *plan, char *const *paths, size_t count,
                       struct reason *why)
{
    int r = 0;

    plan->sources = calloc(count, sizeof(*plan->sources));
    if (!plan->sources)
        return fail_no_memory(why);
    for (size_t i = 0; r == 0 && i < count; i++) {
        r = load(plan, &plan->sources[plan->source_count++], paths[i], why);
        if (r == 0)
            r = merge(plan, &plan->sources[i], paths[i], why);
    }
    if (count == 1)
        plan->trace.header.title = plan->sources->header.title;
    return r;
}

int plan_load(struct replay_plan *plan, char *const *paths, size_t count, struct reason *why)
{
    int r = count == 1 && !plan->length_ns ? load(plan, &plan->trace, paths[0], why)
                                           : load_merged(plan, paths, count, why);

    if (r == 0)
        plan_count_jobs(plan);
    if (r == 0 && plan->trace.job_count > REPLAY_JOBS_MAX)
        return fail(why, -E2BIG, "a replay takes at most %d jobs, and there are %" PRIu64 " in %s",
                    REPLAY_JOBS_MAX, plan->trace.job_count, count == 1 ? paths[0] : "these traces");
    return r;
}
