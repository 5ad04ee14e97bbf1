/*
 * A trace records when each job started and ended, but not when the job was held in between. This
 * file therefore assumes that, among the jobs in progress, the job of the highest rank had the
 * device.
 */
#include "client/lab/explain/breakdown.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/heap.h"
#include "client/lab/simulator/machine.h"
#include "core/arbiter/context.h"

/*
 * The delay that a lower queue may cause beyond its longest launch: the pacer's allowance and a
 * context switch.
 */
#define HANDOVER_NS (200 * USEC)

/* How long a queue had the device before the explained job started, and while that job ran. */
struct device_use {
    int64_t before_ns, during_ns;
    struct rank rank;
    int64_t priority, longest_launch_ns;
};

struct wait_analysis {
    const struct history *history;
    const struct trace *trace;
    const struct past_job *job;
    struct device_use *uses; /* by queue */
    struct breakdown *breakdown;
};

/* A job, or a part of it with one rank, that was in progress during the explained job. */
struct rival {
    struct heap_node node;
    const struct past_job *job;
    struct rank rank;
    int64_t start_ns, end_ns;
    int64_t busy_ns; /* for how much of the whole job it could have the device */
};

static void measure_own_time(struct breakdown *breakdown, const struct history *history,
                             const struct past_job *job)
{
    const struct past_work work = past_job_work(history, job);

    breakdown->running_ns = work.running_ns;
    breakdown->transfers_ns = work.transfers_ns;
    breakdown->idle_ns = work.idle_ns;
    breakdown->waiting_ns =
        past_job_latency(job) - work.running_ns - work.transfers_ns - work.idle_ns;
}

static bool tenant_is_capped(const struct trace *trace, size_t tenant)
{
    return tenant && trace->tenants[tenant - 1].cap;
}

static bool run_is_capped(const struct trace_run *run)
{
    return run && run->contract.cap;
}

static bool is_capped(const struct trace *trace, size_t index)
{
    const struct trace_queue *queue = &trace->queues[index];

    return queue->contract.cap || run_is_capped(queue->run) || run_is_capped(queue->class_run) ||
           tenant_is_capped(trace, queue->tenant);
}

/* Whether this is another queue whose use counts against a cap of the explained job. */
static bool shares_cap(const struct wait_analysis *analysis, size_t index)
{
    const struct trace_queue *ours = &analysis->trace->queues[analysis->job->series->queue];
    const struct trace_queue *other = &analysis->trace->queues[index];

    if (other == ours || other->tenant != ours->tenant)
        return false;
    return tenant_is_capped(analysis->trace, ours->tenant) ||
           (other->run == ours->run && run_is_capped(ours->run)) ||
           (other->class_run == ours->class_run && run_is_capped(ours->class_run));
}

/* A shared cap holds both jobs at once, so the other job has the device only while it works. */
static struct rival rival_for(const struct wait_analysis *analysis, const struct past_job *job)
{
    struct rival rival = { .job = job,
                           .rank = past_job_rank(analysis->history, job),
                           .start_ns = job->start_ns,
                           .end_ns = job->end_ns,
                           .busy_ns = job->end_ns - job->start_ns };

    if (shares_cap(analysis, job->series->queue)) {
        const struct past_work work = past_job_work(analysis->history, job);

        rival.busy_ns = work.running_ns + work.transfers_ns + work.idle_ns;
    }
    return rival;
}

static bool competed(const struct wait_analysis *analysis, const struct past_job *other)
{
    const struct past_job *job = analysis->job;
    const struct cu_set *ours = job->series->receipt.cus, *theirs = other->series->receipt.cus;
    const struct trace_queue *queues = analysis->trace->queues;
    size_t queue = job->series->queue, its_queue = other->series->queue;

    if (other == job || other->start_ns >= job->end_ns || other->end_ns <= job->release_ns ||
        !history_share_device(analysis->trace, queue, its_queue))
        return false;
    if (its_queue == queue)
        return other->start_ns <= job->start_ns;
    return !ours || !theirs || cu_set_intersects(ours, theirs) ||
           queues[queue].tenant != queues[its_queue].tenant;
}

static int by_start(const void *left, const void *right)
{
    const struct rival *a = left, *b = right;

    return COMPARE(a->start_ns, b->start_ns);
}

/* Of equal ranks, the job that started last has the device. */
static bool has_device_before(const struct heap_node *left, const struct heap_node *right)
{
    const struct rival *a = container_of(left, struct rival, node);
    const struct rival *b = container_of(right, struct rival, node);
    int order = rank_compare(a->rank, b->rank);

    return order ? order < 0 : a > b;
}

static void credit(struct wait_analysis *analysis, const struct rival *rival, int64_t from,
                   int64_t to)
{
    const struct past_job *holder = rival->job;
    struct device_use *use = &analysis->uses[holder->series->queue];
    int64_t start_ns = CLAMP(analysis->job->start_ns, from, to);
    int64_t span_ns = holder->end_ns - holder->start_ns;

    if (!(use->before_ns + use->during_ns) || rank_compare(rival->rank, use->rank) < 0)
        use->rank = rival->rank;
    use->before_ns += mul_div(start_ns - from, rival->busy_ns, span_ns);
    use->during_ns += mul_div(to - start_ns, rival->busy_ns, span_ns);
    use->priority = past_job_priority(analysis->trace, holder);
    use->longest_launch_ns = MAX(use->longest_launch_ns, longest_launch(holder->series));
}

/*
 * Sweeps from the job's release to its end, and credits each interval to the rival that had the
 * device.
 */
static void sweep(struct wait_analysis *analysis, struct rival *rivals, size_t count)
{
    struct heap started = { .before = has_device_before };
    size_t next = 0;

    qsort(rivals, count, sizeof(*rivals), by_start);
    for (int64_t now = analysis->job->release_ns, until; now < analysis->job->end_ns; now = until) {
        struct rival *holder;

        while (next < count && rivals[next].start_ns <= now)
            heap_push(&started, &rivals[next++].node);
        until = next < count ? rivals[next].start_ns : analysis->job->end_ns;
        while ((holder = heap_first(&started, struct rival, node)) && holder->end_ns <= now)
            heap_remove(&started, &holder->node);
        if (holder) {
            until = MIN(until, holder->end_ns);
            credit(analysis, holder, now, until);
        }
    }
}

static int find_device_uses(struct wait_analysis *analysis, struct reason *why)
{
    const struct history *history = analysis->history;
    struct rival *rivals = NULL;
    size_t count = 0;
    int r = 0;

    for (size_t i = 0; r == 0 && i < history->count; i++) {
        struct rival rival;

        if (!competed(analysis, &history->jobs[i]))
            continue;
        rival = rival_for(analysis, &history->jobs[i]);
        r = array_append((void *)&rivals, &count, &rival, sizeof(rival), why);

        /* A job that exceeded its budget still had its reservation's rank at first. */
        rival.end_ns = rival.start_ns + rival.job->reserved_ns;
        rival.rank.priority = RESERVED_PRIORITY;
        if (r == 0 && rival.job->over_budget && rival.end_ns > analysis->job->release_ns)
            r = array_append((void *)&rivals, &count, &rival, sizeof(rival), why);
    }
    if (r == 0 && rivals)
        sweep(analysis, rivals, count);
    free(rivals);
    return r;
}

static int64_t add_wait(struct breakdown *breakdown, struct wait wait)
{
    if (wait.ns > 0)
        breakdown->waits[breakdown->wait_count++] = wait;
    return MAX(wait.ns, 0);
}

static bool gives_way(const struct wait_analysis *analysis, size_t queue)
{
    const struct history *history = analysis->history;

    return policy_enforces_ranks(history_policy(history)) &&
           !history->trace->queues[analysis->job->series->queue].contract.overlap &&
           rank_compare(past_job_rank(history, analysis->job), analysis->uses[queue].rank) < 0;
}

static bool was_preempted(const struct wait_analysis *analysis, size_t lower)
{
    return analysis->history->preemption &&
           analysis->uses[lower].rank.priority <
               past_job_rank(analysis->history, analysis->job).priority &&
           !history_share_context(analysis->history, analysis->job->series->queue, lower);
}

/* A job has to win the GPU at its start, after each transfer, and whenever its time slice ends. */
static int64_t most_preemptions(const struct past_job *job)
{
    int64_t count = 1 + (job->end_ns - job->start_ns) / LONG_SLICE_NS;

    for (size_t i = 0; i < job->series->step_count; i++)
        count += is_transfer(&job->series->steps[i]) ? job->series->steps[i].count : 0;
    return count;
}

/*
 * Attributes waiting to the queues that yield to the job (if `lower`) or to those that do not.
 * These queues divide *lost_ns, the unexplained delay after the job's start, in proportion to their
 * use of the device. Returns the total time attributed.
 */
static int64_t blame_queues(struct wait_analysis *analysis, bool lower, int64_t *lost_ns)
{
    const struct trace *trace = analysis->trace;
    int64_t present_ns = 0, shared_ns, blamed_ns = 0;

    for (size_t i = 0; i < trace->queue_count; i++)
        present_ns += gives_way(analysis, i) == lower ? analysis->uses[i].during_ns : 0;
    shared_ns = MIN(*lost_ns, present_ns);
    *lost_ns -= shared_ns;
    for (size_t i = 0; i < trace->queue_count; i++) {
        const struct device_use *use = &analysis->uses[i];
        int64_t during_ns = mul_div(use->during_ns, shared_ns, MAX(present_ns, 1));
        struct wait wait = {
            CAUSE_QUEUE,   use->before_ns + during_ns, trace->queues[i].name,   i,
            use->priority, use->longest_launch_ns,     shares_cap(analysis, i),
        };

        if (gives_way(analysis, i) != lower)
            continue;
        if (i == analysis->job->series->queue) {
            wait = (struct wait){ CAUSE_BACKLOG, wait.ns, .queue = NO_QUEUE };
        } else if (lower && was_preempted(analysis, i)) {
            wait.cause = CAUSE_PREEMPTION;
            wait.ns = MIN(wait.ns, most_preemptions(analysis->job) * PREEMPTION_NS);
        } else if (lower) {
            wait.cause = CAUSE_LAUNCH;
            wait.ns = MIN(use->before_ns, wait.longest_launch_ns + HANDOVER_NS) + during_ns;
        }
        blamed_ns += add_wait(analysis->breakdown, wait);
    }
    return blamed_ns;
}

/*
 * The receipt can name a holder whose job is not in the trace, because that job is hidden from this
 * user or has not ended yet.
 */
static int64_t blame_absent_holder(struct wait_analysis *analysis, int64_t left_ns)
{
    const struct trace_receipt *receipt = &analysis->job->series->receipt;
    struct breakdown *breakdown = analysis->breakdown;
    struct wait *same = NULL;
    int64_t ns = receipt->held_ns;

    if (!receipt->held_by)
        return 0;
    for (struct wait *wait = breakdown->waits; wait < breakdown->waits + breakdown->wait_count;
         wait++) {
        ns -= wait->name ? wait->ns : 0;
        if (wait->name && strcmp(wait->name, receipt->held_by) == 0)
            same = wait;
    }
    ns = CLAMP(ns, 0, left_ns);
    if (!same)
        return add_wait(breakdown,
                        (struct wait){ CAUSE_QUEUE, ns, receipt->held_by, .queue = NO_QUEUE });
    same->ns += ns;
    return ns;
}

static int longest_first(const void *left, const void *right)
{
    const struct wait *a = left, *b = right;

    return (a->ns < b->ns) - (a->ns > b->ns);
}

static void apportion_waiting(struct wait_analysis *analysis)
{
    struct breakdown *breakdown = analysis->breakdown;
    const struct past_job *job = analysis->job;
    int64_t left_ns = breakdown->waiting_ns, lost_ns = left_ns - (job->start_ns - job->release_ns);
    bool capped;

    left_ns -= blame_queues(analysis, false, &lost_ns);
    left_ns -= blame_queues(analysis, true, &lost_ns);
    left_ns -= blame_absent_holder(analysis, left_ns);
    capped = is_capped(analysis->trace, job->series->queue) && left_ns > HANDOVER_NS;
    add_wait(breakdown,
             (struct wait){ capped ? CAUSE_CAP : CAUSE_DISPATCH, left_ns, .queue = NO_QUEUE });
    qsort(breakdown->waits, breakdown->wait_count, sizeof(*breakdown->waits), longest_first);
}

int breakdown_compute(struct breakdown *breakdown, const struct history *history,
                      const struct past_job *job, struct reason *why)
{
    size_t queues = history->trace->queue_count;
    struct wait_analysis analysis = { history, history->trace, job,
                                      calloc(queues, sizeof(struct device_use)), breakdown };
    int r;

    *breakdown = (struct breakdown){ .waits = calloc(queues + 2, sizeof(*breakdown->waits)) };
    r = analysis.uses && breakdown->waits ? find_device_uses(&analysis, why) : fail_no_memory(why);
    if (r == 0) {
        measure_own_time(breakdown, history, job);
        apportion_waiting(&analysis);
    }
    free(analysis.uses);
    return r;
}

const struct wait *breakdown_find(const struct breakdown *breakdown, enum cause cause)
{
    for (size_t i = 0; i < breakdown->wait_count; i++)
        if (breakdown->waits[i].cause == cause)
            return &breakdown->waits[i];
    return NULL;
}
