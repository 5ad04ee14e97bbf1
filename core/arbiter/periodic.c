/*
 * Clearing the way. A periodic queue's next job is expected one period after its last release. The
 * grants of lower work on its CUs carry that instant, and the time until then is called the gap.
 * The way stays clear until shortly after the expected instant. After a few missed releases it is
 * no longer cleared, until the queue releases a job again.
 *
 * A context switch would still delay the job. So a context at the top is also told to preload: to
 * send the GPU a marker just before the release, by when other contexts must have cleared the way.
 */
#include "core/arbiter/internal.h"

#define LONGEST_GRACE_NS MSEC

/*
 * Both count back from the release. The lead covers waking the runner and switching contexts. The
 * clearing time is longer, to allow for launches that end late.
 */
#define PRELOAD_LEAD_NS (350 * USEC)
#define PRELOAD_CLEARING_NS (500 * USEC)

/* With a shorter period, preloading would idle the device for too much of the time. */
#define SHORTEST_PRELOADED_PERIOD_NS (8 * PRELOAD_CLEARING_NS)

enum {
    MISSED_RELEASES_MAX = 3,
    STARVED_AFTER_GAPS = 2 * GAPS_KEPT,
};

static int64_t grace_of(const struct arbiter_queue *queue)
{
    return MIN(queue->contract.period_ns / 4, LONGEST_GRACE_NS);
}

void periodic_note_release(struct arbiter_queue *queue, int64_t release_ns)
{
    struct expectation *expected = &queue->expected;
    int64_t period = queue->contract.period_ns, late = release_ns - expected->release_ns;
    bool in_step = expected->release_ns && expected->missed_releases == 0;

    if (!list_linked(&queue->in_periodic) || (in_step && late < -period / 2))
        return; /* a job that comes this early belongs to the previous release */

    /* Clearing early costs only idle time, so one late release moves the phase just a little. */
    if (in_step && late > 0 && late <= grace_of(queue))
        release_ns -= late - late / 4;
    *expected = (struct expectation){ .release_ns = release_ns + period };
    arbiter_note_change(queue);
}

static void open_gap(struct arbiter *arbiter, int64_t now)
{
    int64_t ends = NEVER;

    list_for_each (queue, &arbiter->periodic, struct arbiter_queue, in_periodic)
        if (queue->expected.release_ns)
            ends = MIN(ends, queue->expected.release_ns);
    arbiter->gap_opened_ns = now;
    if (ends != NEVER)
        arbiter->gaps_ns[arbiter->gap_count++ % GAPS_KEPT] = MAX(ends - now, 0);
}

int64_t periodic_update(struct arbiter_queue *queue, bool slept, int64_t now)
{
    struct expectation *expected = &queue->expected;
    bool missed = false;

    if (!list_linked(&queue->in_periodic))
        return NEVER;
    while (expected->release_ns && now >= expected->release_ns + grace_of(queue)) {
        expected->release_ns += queue->contract.period_ns;
        if (++expected->missed_releases == MISSED_RELEASES_MAX)
            *expected = (struct expectation){ 0 };
        missed = true;
    }
    if (slept || missed)
        open_gap(queue->arbiter, now);
    periodic_update_preload(queue->context);
    return expected->release_ns ? expected->release_ns + grace_of(queue) : NEVER;
}

static bool preloads(const struct arbiter_queue *periodic)
{
    return periodic->context->at_top && periodic->expected.release_ns && !periodic->paused &&
           !periodic->contract.overlap &&
           periodic->contract.period_ns >= SHORTEST_PRELOADED_PERIOD_NS;
}

static int64_t next_preload(const struct arbiter_context *context)
{
    int64_t release_ns = NEVER;

    list_for_each (periodic, &context->arbiter->periodic, struct arbiter_queue, in_periodic)
        if (periodic->context == context && preloads(periodic))
            release_ns = MIN(release_ns, periodic->expected.release_ns);
    return release_ns == NEVER ? 0 : release_ns - PRELOAD_LEAD_NS;
}

void periodic_update_preload(struct arbiter_context *context)
{
    struct context_settings wanted = context->wanted;

    wanted.preload_ns = context->at_top ? next_preload(context) : 0;
    timeslices_reconfigure(context, wanted);
}

/* The instant by which the job's launches must have ended. */
static int64_t cleared_by(const struct arbiter_job *job, const struct arbiter_queue *periodic)
{
    bool switches = periodic->context != job->queue->context && preloads(periodic);

    return periodic->expected.release_ns - (switches ? PRELOAD_CLEARING_NS : 0);
}

/*
 * Nobody yields to a periodic queue that still has jobs. Such a queue opens no gap, so a launch
 * that is too long for any gap would wait for ever.
 */
static bool must_yield_to(const struct arbiter_job *job, const struct arbiter_queue *periodic)
{
    const struct contract *contract = &periodic->contract;
    struct cu_set cus;

    if (periodic == job->queue || !periodic->expected.release_ns || periodic->paused ||
        !may_hold(periodic, job->queue) || contract->overlap || !list_empty(&periodic->jobs) ||
        (!is_reserved(periodic) && periodic->base_priority <= job->rank.priority))
        return false;
    cus = arbiter_cus(periodic);
    return partition_are_rivals(periodic, &cus, job->queue, &job->fitted);
}

unsigned periodic_count_expected(const struct arbiter_job *job)
{
    unsigned count = 0;

    list_for_each (periodic, &job->queue->arbiter->periodic, struct arbiter_queue, in_periodic)
        count += must_yield_to(job, periodic);
    return count;
}

struct gap periodic_gap(struct arbiter_job *job, int64_t now)
{
    struct arbiter_queue *queue = job->queue;
    struct arbiter *arbiter = queue->arbiter;
    struct gap gap = { .ends_ns = NEVER };

    if (queue->on_budget)
        return gap;
    list_for_each (periodic, &arbiter->periodic, struct arbiter_queue, in_periodic)
        if (must_yield_to(job, periodic))
            gap.ends_ns = MIN(gap.ends_ns, cleared_by(job, periodic));
    if (gap.ends_ns == NEVER)
        return gap;

    /*
     * A launch that fits no gap may start only at the opening of a gap, and other queues may take
     * every opening. For a queue that is starved in this way, the start of its own grant counts as
     * an opening.
     */
    if (queue->contending && arbiter->gap_count - queue->served_in_gap >= STARVED_AFTER_GAPS) {
        gap.opened_ns = job->grant.go ? job->grant.gap.opened_ns : now;
        return gap;
    }
    gap.opened_ns = arbiter->gap_opened_ns;
    for (int i = 0; i < GAPS_KEPT; i++)
        gap.longest_ns = MAX(gap.longest_ns, arbiter->gaps_ns[i]);
    return gap;
}
