/* Fills in a grant: the stream priority, and how closely the runner must pace and report. */
#include "core/arbiter/internal.h"

#define REPORT_EVERY_NS (QUANTUM_NS / 4)

/*
 * An unpaced job reports seldom, because no cap or turn depends on its use and each report wakes
 * the daemon.
 */
#define UNPACED_REPORT_EVERY_NS (20 * MSEC)

void grants_count_priority(struct arbiter *arbiter, int32_t max_priority, int change)
{
    unsigned top_level = arbiter->settings.priority_levels - 1, below = 0;

    INVARIANT(change > 0 || arbiter->queues_at[max_priority - PRIORITY_MIN] > 0);
    arbiter->queues_at[max_priority - PRIORITY_MIN] += (uint32_t)change;
    arbiter->top_priority = PRIORITY_MIN;
    for (int i = 0; i < PRIORITY_COUNT; i++) {
        arbiter->level_at[i] = (uint8_t)MIN(below, top_level ? top_level - 1 : 0);
        if (arbiter->queues_at[i]) {
            arbiter->top_priority = i + PRIORITY_MIN;
            below++;
        }
    }
    arbiter->priorities_in_use = below;
    timeslices_invalidate(arbiter);
}

bool arbiter_has_ranks(const struct arbiter *arbiter)
{
    return arbiter->priorities_in_use > 1 || !list_empty(&arbiter->reservations);
}

bool arbiter_has_other_reservation(const struct arbiter_queue *queue)
{
    const struct list *all = &queue->arbiter->reservations;

    return has_several_reservations(queue->arbiter) ||
           (!list_empty(all) && all->next != &queue->in_reservations);
}

/*
 * A device has only a few stream priorities. The highest is kept for the top rank, and the others
 * are given out from the lowest priority upwards.
 */
static unsigned level_for(const struct arbiter_queue *queue, bool reserved, int32_t priority)
{
    const struct arbiter *arbiter = queue->arbiter;

    if (!enforces_ranks(arbiter))
        return 0;
    if (reserved || (priority >= arbiter->top_priority && !arbiter_has_other_reservation(queue)))
        return arbiter->settings.priority_levels - 1;
    return arbiter->level_at[priority - PRIORITY_MIN];
}

unsigned arbiter_level(const struct arbiter_queue *queue)
{
    return level_for(queue, is_reserved(queue), queue->base_priority);
}

/*
 * A program's leases hold each other only by priority, and the queue's max_priority already shows
 * whether any has had a higher priority. Pacing them regardless would slow every launch.
 */
static bool has_rival_in_queue(const struct arbiter_queue *queue)
{
    return queue->contract.out_of_order && !queue->own_context;
}

/*
 * Queues that share a reservation take their turns period by period, so they need not be ready to
 * give way to each other at once. Tight pacing would leave the device idle whenever the runner
 * lacks a CPU, and that time comes out of the budget.
 */
static bool may_lose_to_reservation(const struct arbiter_job *job)
{
    const struct arbiter_queue *queue = job->queue;

    list_for_each (other, &queue->arbiter->reservations, struct arbiter_queue, in_reservations)
        if (other != queue &&
            (other->reservation != queue->reservation || other->max_priority > job->rank.priority ||
             has_own_priorities(queue)))
            return true;
    return false;
}

static bool is_contested(const struct arbiter_job *job)
{
    const struct arbiter_queue *queue = job->queue;
    const struct arbiter *arbiter = queue->arbiter;
    int32_t top = arbiter->top_priority;
    bool alone_at_top =
        !queue->closed && queue->max_priority == top && arbiter->queues_at[top - PRIORITY_MIN] == 1;

    if (has_rival_in_queue(queue) || may_lose_to_reservation(job))
        return true;
    if (queue->own_context && is_under_cap(queue))
        return true; /* such a runner paces, and so obeys a cap, only while contested */
    return !queue->on_budget && (!alone_at_top || job->rank.priority < top);
}

static bool rivals_are_periodic(const struct arbiter_job *job)
{
    const struct arbiter_queue *queue = job->queue;
    const struct arbiter *arbiter = queue->arbiter;
    int own = job->rank.priority - PRIORITY_MIN;
    unsigned rivals = arbiter->queues_at[own];

    if (!queue->own_context || queue->closed || queue->max_priority != job->rank.priority ||
        is_under_cap(queue) || !list_empty(&arbiter->reservations))
        return false;
    for (int i = own + 1; i <= arbiter->top_priority - PRIORITY_MIN; i++)
        rivals += arbiter->queues_at[i] - arbiter->overlapping_at[i];
    return rivals == 1 + periodic_count_expected(job);
}

/* The hardware preempts only a whole context, so a rival within it waits for what is in flight. */
static bool has_rival_in_context(const struct arbiter_job *job)
{
    const struct arbiter_context *context = job->queue->context;

    return has_rival_in_queue(job->queue) || context->highest > job->rank.priority ||
           context->queues_at_highest > 1;
}

/*
 * A job that runs on a budget is left out, because the device's idle time would be charged to it.
 * A context's highest priority is kept up to date only if its time slice can be set.
 */
static bool is_outranked_in_worker(const struct arbiter_job *job)
{
    const struct arbiter_queue *queue = job->queue;

    return !queue->own_context && !queue->on_budget && queue->context->settable &&
           queue->context->highest > job->rank.priority;
}

/*
 * A tightly paced context often has nothing in flight, so it would lose its turns to a busy
 * unmanaged process. On the other hand, a higher job that waits for the GPU many times pays for a
 * preemption at each wait, unless tight pacing has let this job drain. A worker is paced
 * tightly even while it is preemptible, or graphs would hide that its launches are short.
 */
static bool needs_tight_pacing(const struct arbiter_job *job, const struct grant *grant)
{
    const struct arbiter_context *context = job->queue->context;

    if (!context->settable || has_rival_in_context(job))
        return true;
    if (context->cause == SLICE_BESIDE_UNMANAGED)
        return false;
    return !grant->preemptible || !job->queue->own_context || context->delays_waits ||
           has_several_reservations(context->arbiter);
}

/*
 * How much work the job may have in flight. A worker always has some limit, so that the jobs which
 * it has not launched yet can still be cancelled.
 */
static int64_t allowance_for(const struct arbiter_job *job, const struct grant *grant)
{
    const struct arbiter_queue *queue = job->queue;

    if (!grant->contested)
        return LOOSE_ALLOWANCE_NS;
    if (grant->rivals_periodic && grant->gap.ends_ns == NEVER)
        return NEVER; /* its only rivals allow overlap */
    if (needs_tight_pacing(job, grant))
        return TIGHT_ALLOWANCE_NS;
    if (!queue->own_context || queue->context->hands_over || is_under_cap(queue) ||
        grant->gap.ends_ns != NEVER)
        return LOOSE_ALLOWANCE_NS;
    return NEVER;
}

/*
 * A minimum's turn may need the device at any moment, and cannot preempt the job. A program is
 * paced loosely, since tight pacing would cost it a call to the driver for each launch.
 */
static void pace_for_turns(const struct arbiter_queue *queue, struct grant *grant)
{
    if (queue->on_budget)
        return;
    if (!grant->contested && !queue->own_context)
        grant->allowance_ns = TIGHT_ALLOWANCE_NS;
    grant->allowance_ns = MIN(grant->allowance_ns, LOOSE_ALLOWANCE_NS);
    grant->contested = true;
    grant->rivals_periodic = false;
}

struct grant grants_compute(struct arbiter_job *job, int64_t now)
{
    const struct arbiter_queue *queue = job->queue;
    struct grant grant = {
        .go = true,
        .level = level_for(queue, queue->on_budget, job->rank.priority),
        .allowance_ns = NEVER,
        .report_ns = NEVER,
        .budget_ns = NEVER,
        .gap = periodic_gap(job, now),
        .rank = job->rank,
        .cus = job->fitted,
    };

    if (queue->arbiter->settings.policy->reports_use)
        grant.report_ns = REPORT_EVERY_NS;
    if (!enforces_ranks(queue->arbiter))
        return grant;
    grant.contested = is_contested(job);
    grant.rivals_periodic = grant.contested && rivals_are_periodic(job);
    grant.outranked_in_worker = grant.contested && is_outranked_in_worker(job);
    grant.preemptible = context_is_preemptible(queue->context);
    grant.allowance_ns = allowance_for(job, &grant);
    if (minimum_presses(queue->arbiter, job->rank.priority, now))
        pace_for_turns(queue, &grant);
    grant.report_ns = grant.allowance_ns == NEVER ? UNPACED_REPORT_EVERY_NS : REPORT_EVERY_NS;
    if (queue->on_budget) {
        grant.budget_ns = budget_spendable(queue);
        grant.report_ns = MIN(grant.report_ns, budget_left(queue));
        grant.allowance_ns = MIN(grant.allowance_ns, budget_left(queue));
    }
    return grant;
}
