/*
 * Clearing the way. A periodic queue's next job is expected one period after its last release. The
 * grants of lower work on its CUs carry that instant, and the time until then is called the gap.
 * The way stays clear until shortly after the expected instant. After a few missed releases it is
 * no longer cleared, until the queue releases a job again.
 *
 * A context switch would still delay the job. So a context at the top is also told to preload: to
 * send the GPU a marker just before the release, by when other contexts must have cleared the way.
 *
 * Three trees index the queues that expect a release, so that no decision looks at all of them:
 * arbiter->expected has them all, arbiter->awaited has those that lower work may have to yield to,
 * and each context has those that it may preload for. In all three the minor key is the release.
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

    /*
     * This bounds the cost of a grant. Beyond so many awaited queues, a job yields to the next one
     * without a check that the two are rivals.
     */
    AWAITED_CHECKED_MAX = 256,
};

static int64_t grace_of(const struct arbiter_queue *queue)
{
    return MIN(queue->contract.period_ns / 4, LONGEST_GRACE_NS);
}

static bool may_preload(const struct arbiter_queue *periodic)
{
    return periodic->expected.release_ns && !periodic->paused && !periodic->contract.overlap &&
           periodic->contract.period_ns >= SHORTEST_PRELOADED_PERIOD_NS;
}

/*
 * Nobody yields to a periodic queue that still has jobs. Such a queue opens no gap, so a launch
 * that is too long for any gap would wait for ever.
 */
static bool is_awaited(const struct arbiter_queue *periodic)
{
    return !periodic->paused && !periodic->suspended && !periodic->contract.overlap &&
           list_empty(&periodic->jobs);
}

static void refile(struct tree *tree, struct tree_node *node, bool belongs, struct tree_key key)
{
    tree_remove(tree, node);
    if (belongs)
        tree_insert(tree, node, key);
}

void periodic_refile(struct arbiter_queue *queue)
{
    int64_t release_ns = list_linked(&queue->in_periodic) ? queue->expected.release_ns : 0;
    struct tree_key key = { .minor = release_ns };

    if (!release_ns && !tree_node_linked(&queue->in_expected))
        return;
    refile(&queue->arbiter->expected, &queue->in_expected, release_ns, key);
    refile(&queue->context->preloaded, &queue->in_preloaded, release_ns && may_preload(queue), key);
    key.major = is_reserved(queue) ? RESERVED_PRECEDENCE : queue->base_priority;
    refile(&queue->arbiter->awaited, &queue->in_awaited, release_ns && is_awaited(queue), key);
}

static struct tree_node *first_at_or_above(const struct tree *tree, int64_t precedence)
{
    return tree->root ? tree_first_from(tree, (struct tree_key){ precedence, INT64_MIN }) : NULL;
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
    const struct tree_node *next = first_at_or_above(&arbiter->expected, 0);

    arbiter->gap_opened_ns = now;
    if (next)
        arbiter->gaps_ns[arbiter->gap_count++ % GAPS_KEPT] = MAX(next->key.minor - now, 0);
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
    if (missed)
        periodic_refile(queue);
    if (slept || missed)
        open_gap(queue->arbiter, now);
    periodic_update_preload(queue->context);
    return expected->release_ns ? expected->release_ns + grace_of(queue) : NEVER;
}

static int64_t next_preload(const struct arbiter_context *context)
{
    const struct tree_node *next = first_at_or_above(&context->preloaded, 0);

    return next ? next->key.minor - PRELOAD_LEAD_NS : 0;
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
    bool switches = periodic->context != job->queue->context && periodic->context->at_top &&
                    may_preload(periodic);

    return periodic->expected.release_ns - (switches ? PRELOAD_CLEARING_NS : 0);
}

/* The periodic queue is awaited, and has a higher precedence than the job's priority. */
static bool must_yield_to(const struct arbiter_job *job, const struct arbiter_queue *periodic)
{
    struct cu_set cus;

    if (periodic == job->queue || !may_hold(periodic, job->queue))
        return false;
    cus = arbiter_cus(periodic);
    return partition_are_rivals(periodic, &cus, job->queue, &job->fitted);
}

unsigned periodic_count_expected(const struct arbiter_job *job)
{
    const struct tree *awaited = &job->queue->arbiter->awaited;
    struct tree_node *node = first_at_or_above(awaited, priority_in_turn(job) + 1);
    unsigned count = 0;

    for (int i = 0; node && i < AWAITED_CHECKED_MAX; i++, node = tree_next(awaited, node))
        count += must_yield_to(job, tree_item(node, struct arbiter_queue, in_awaited));
    return count;
}

/* At each higher precedence, this reads the releases in order until none can come any sooner. */
static int64_t end_of_gap(const struct arbiter_job *job)
{
    const struct arbiter *arbiter = job->queue->arbiter;
    struct tree_node *node = first_at_or_above(&arbiter->awaited, priority_in_turn(job) + 1);
    int64_t ends_ns = NEVER,
            most_clearing_ns = arbiter->contexts_are_ranked ? PRELOAD_CLEARING_NS : 0;

    for (int checked = 0; node;) {
        const struct arbiter_queue *periodic = tree_item(node, struct arbiter_queue, in_awaited);
        bool unchecked = checked == AWAITED_CHECKED_MAX;
        bool may_be_sooner = node->key.minor - most_clearing_ns < ends_ns;

        if (may_be_sooner && (unchecked || must_yield_to(job, periodic)))
            ends_ns = MIN(ends_ns, cleared_by(job, periodic));
        if (may_be_sooner && !unchecked) {
            checked++;
            node = tree_next(&arbiter->awaited, node);
        } else {
            node = first_at_or_above(&arbiter->awaited, node->key.major + 1);
        }
    }
    return ends_ns;
}

struct gap periodic_gap(struct arbiter_job *job, int64_t now)
{
    struct arbiter_queue *queue = job->queue;
    struct arbiter *arbiter = queue->arbiter;
    struct gap gap = { .ends_ns = NEVER };

    if (queue->on_budget)
        return gap;
    gap.ends_ns = end_of_gap(job);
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
