#include "client/lab/playback/chains.h"

#include <stdlib.h>

#include "base/array.h"

/* Paths form a tree, in which each adds one queue to its parent. */
struct path {
    const struct path *parent;
    size_t queue, length;
    struct map children; /* by queue */
    struct path *older;

    /* Of the passes that end with this path. */
    uint64_t outcomes[GPUARB_FAILED + 1];
    int64_t *latencies;
    size_t latency_count;
};

/* All the jobs of a series have the same path. */
struct series_place {
    struct path *path;
    bool inherits;  /* the path is that of a prerequisite in its own queue */
    bool continued; /* a later series extends the path */
};

struct measurement {
    const struct replay_plan *plan;
    const struct run *run; /* NULL if the trace's receipts are measured */
    struct path root, *newest;
    struct series_place *places;
    int64_t *began_ns; /* by plan_job_index(): the earliest release in the job's chain so far */
};

static struct path *extend(struct measurement *m, struct path *parent, size_t queue)
{
    struct path *path = map_get(&parent->children, queue);

    if (path)
        return path;
    path = malloc(sizeof(*path));
    if (!path)
        return NULL;
    *path = (struct path){ parent, queue, parent->length + 1, .older = m->newest };
    m->newest = path;
    return map_put(&parent->children, queue, path) == 0 ? path : NULL;
}

static bool can_extend(const struct path *path, size_t queue)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every earlier series has a path. */
    if (path->length == CHAIN_QUEUES_MAX)
        return false;
    while (path->length && path->queue != queue)
        path = path->parent;
    return !path->length;
}

static struct series_place *place_of(const struct measurement *m, const struct trace_series *series)
{
    return &m->places[series - m->plan->trace.series];
}

static struct series_place *place_before(const struct measurement *m,
                                         const struct trace_series *series, size_t index)
{
    return place_of(m, trace_find_series(&m->plan->trace, series->after[index]));
}

/* Whether the series' link to this prerequisite belongs to a chain. */
static bool is_link(const struct measurement *m, const struct trace_series *series,
                    const struct series_place *before)
{
    const struct series_place *own = place_of(m, series);

    return own->inherits ? before->path == own->path : can_extend(before->path, series->queue);
}

/* Where chains join, the longest gives the name. The order of `after` does not affect the name. */
static bool names_better(const struct path *path, const struct path *best)
{
    return path->length != best->length ? path->length > best->length : path->queue < best->queue;
}

static int place_series(struct measurement *m, const struct trace_series *series,
                        struct reason *why)
{
    struct series_place *own = place_of(m, series);
    struct path *parent = &m->root, *in_own_queue = NULL;

    for (size_t i = 0; i < series->after_count; i++) {
        struct path *path = place_before(m, series, i)->path;

        if (can_extend(path, series->queue) && names_better(path, parent))
            parent = path;
        else if (path->queue == series->queue && path->length > 1 && !series->closed_loop)
            in_own_queue = path;
    }
    own->inherits = in_own_queue && parent == &m->root;
    own->path = own->inherits ? in_own_queue : extend(m, parent, series->queue);
    if (!own->path)
        return fail_no_memory(why);
    for (size_t i = 0; i < series->after_count; i++)
        place_before(m, series, i)->continued |= is_link(m, series, place_before(m, series, i));
    return 0;
}

/* The outcome is 0 if the job was never released, or if its result is not known. */
static struct job_result result_of(const struct measurement *m, struct planned_job job)
{
    const struct trace_receipt *receipt = &job.series->receipt;
    uint32_t number;

    if (!m->run)
        return (struct job_result){ .release_ns = plan_release_ns(m->plan, job),
                                    .end_ns = receipt->end_ns,
                                    .outcome = (enum gpuarb_outcome)receipt->outcome };
    number = m->run->numbers[plan_job_index(m->plan, job)];
    if (number == 0 || number == JOB_OMITTED)
        return (struct job_result){ .release_ns = NEVER };
    return m->run->queues[job.series->queue].jobs[number - 1];
}

static int measure_job(struct measurement *m, struct planned_job job, struct reason *why)
{
    const struct series_place *own = place_of(m, job.series);
    const struct job_result result = result_of(m, job);
    int64_t began_ns = result.release_ns, latency_ns;
    struct path *path = own->path;

    for (size_t i = 0; i < job.series->after_count; i++) {
        struct planned_job before = plan_prerequisite(m->plan, job, i);

        if (is_link(m, job.series, place_of(m, before.series)))
            began_ns = MIN(began_ns, m->began_ns[plan_job_index(m->plan, before)]);
    }
    m->began_ns[plan_job_index(m->plan, job)] = began_ns;
    if (own->continued || !result.outcome)
        return 0;
    path->outcomes[MIN(result.outcome, GPUARB_FAILED)]++;
    if (!job_was_finished(&result) || result.end_ns == TRACE_UNKNOWN)
        return 0;
    latency_ns = MAX(result.end_ns - began_ns, 0);
    return array_append((void *)&path->latencies, &path->latency_count, &latency_ns,
                        sizeof(latency_ns), why);
}

static int measure_series(struct measurement *m, const struct trace_series *series,
                          struct reason *why)
{
    const struct series_place *own = place_of(m, series);
    int r = 0;

    if (own->path->length == 1 && !own->continued)
        return 0;
    for (int64_t lap = 0; r == 0 && lap < plan_laps(m->plan, series->queue).count; lap++)
        for (int64_t ordinal = 0; r == 0 && ordinal < series->count; ordinal++)
            r = measure_job(m, (struct planned_job){ series, lap, ordinal }, why);
    return r;
}

static int add_chain(struct chains *chains, struct path *end, struct reason *why)
{
    const uint64_t *outcomes = end->outcomes;
    struct chain chain = {
        .queue_count = end->length,
        .misses = outcomes[GPUARB_LATE] + outcomes[GPUARB_SKIPPED],
        .broken = outcomes[GPUARB_CANCELLED] + outcomes[GPUARB_FAILED],
    };

    chain.passes = outcomes[GPUARB_OK] + chain.misses + chain.broken;
    if (chain.passes == 0)
        return 0;
    if (end->latency_count)
        chain.latency = quantiles_of_times(end->latencies, end->latency_count);
    for (const struct path *path = end; path->length; path = path->parent)
        chain.queues[path->length - 1] = path->queue;
    return array_append((void *)&chains->list, &chains->count, &chain, sizeof(chain), why);
}

static int by_queues(const void *left, const void *right)
{
    const struct chain *a = left, *b = right;

    for (size_t i = 0; i < MIN(a->queue_count, b->queue_count); i++)
        if (a->queues[i] != b->queues[i])
            return a->queues[i] < b->queues[i] ? -1 : 1;
    return (a->queue_count < b->queue_count) - (a->queue_count > b->queue_count);
}

/* A series can come only after earlier series, so one pass in the file's order is enough. */
static int measure(struct measurement *m, struct chains *chains, struct reason *why)
{
    const struct trace *trace = &m->plan->trace;
    int r = m->places && m->began_ns ? 0 : fail_no_memory(why);

    for (size_t i = 0; r == 0 && i < trace->series_count; i++)
        r = place_series(m, &trace->series[i], why);
    for (size_t i = 0; r == 0 && i < trace->series_count; i++)
        r = measure_series(m, &trace->series[i], why);
    for (struct path *path = m->newest; r == 0 && path; path = path->older)
        r = add_chain(chains, path, why);
    if (chains->count)
        qsort(chains->list, chains->count, sizeof(*chains->list), by_queues);
    return r;
}

int chains_of_run(struct chains *chains, const struct replay_plan *plan, const struct run *run,
                  struct reason *why)
{
    struct measurement m = { .plan = plan, .run = run };
    int r;

    *chains = (struct chains){ 0 };
    if (!plan->linked)
        return 0;
    m.places = calloc(plan->trace.series_count, sizeof(*m.places));
    m.began_ns = calloc(plan->first_of_series[plan->trace.series_count], sizeof(*m.began_ns));
    r = measure(&m, chains, why);
    for (struct path *path; (path = m.newest); free(path)) {
        m.newest = path->older;
        map_clear(&path->children);
        free(path->latencies);
    }
    map_clear(&m.root.children);
    free(m.places);
    free(m.began_ns);
    return r;
}

int chains_of_trace(struct chains *chains, const struct trace *trace, struct reason *why)
{
    struct replay_plan plan = { .trace = *trace };
    int r = plan_list_jobs(&plan, why);

    *chains = (struct chains){ 0 };
    if (r == 0)
        r = chains_of_run(chains, &plan, NULL, why);
    plan_free_lists(&plan);
    return r;
}

void chains_free(struct chains *chains)
{
    free(chains->list);
    *chains = (struct chains){ 0 };
}
