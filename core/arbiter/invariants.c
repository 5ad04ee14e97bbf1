/*
 * What must hold after every decision. Only test builds run these checks. Their cost is bounded
 * like that of the decision itself, so that tests with very many jobs stay fast.
 */
#include "core/arbiter/internal.h"

enum {
    HEAP_CHILDREN_CHECKED = 8,
    HEAP_LEVELS_CHECKED = 3,
};

/* Checks the top of the heap, which is the part that the next decisions will use. */
/* NOLINTNEXTLINE(misc-no-recursion): `levels` bounds the depth. */
static void check_heap(const struct heap *heap, const struct heap_node *parent, int levels)
{
    const struct heap_node *child = parent && levels ? parent->child : NULL;

    for (int i = 0; child && i < HEAP_CHILDREN_CHECKED; i++, child = child->next) {
        INVARIANT(!heap->before(child, parent));
        check_heap(heap, child, levels - 1);
    }
}

static void check_heap_order(const struct heap *heap)
{
    check_heap(heap, heap->root, HEAP_LEVELS_CHECKED);
}

static void check_granted_job(const struct arbiter_job *job)
{
    const struct arbiter_queue *queue = job->queue;

    INVARIANT(job->grant.go && job->handed && !job->outcome && !job->unmet);
    INVARIANT(heap_holds(&queue->ready, &job->in_ready) && !list_linked(&job->in_draining));
    INVARIANT(rank_compare(job->rank, job->base_rank) <= 0 || list_linked(&job->in_stale));
    INVARIANT(queue->contending && !queue->held);
    INVARIANT(!queue->listed_in == holds_nothing(queue->arbiter));
    INVARIANT(queue->granted > 0 && queue->granted <= window_of(queue));
    INVARIANT(!queue->on_budget || (is_reserved(queue) && budget_left(queue) > 0));
    check_heap_order(&queue->ready);
    if (queue->listed_in)
        check_heap_order(queue->listed_in);
}

static bool may_run_beside(const struct arbiter_job *ahead, const struct arbiter_job *job)
{
    if (!may_hold(ahead->queue, job->queue))
        return true;
    if (!enforces_ranks(job->queue->arbiter))
        return false;
    return (ahead->queue->contract.overlap && has_higher_priority(ahead, job)) ||
           !partition_are_rivals(ahead->queue, &ahead->grant.cus, job->queue, &job->grant.cus);
}

/* Of any two rivals, at most one is granted. The list of granted jobs is in order of rank. */
static void check_no_rival_is_granted(const struct arbiter_job *job)
{
    bool is_ahead = true;
    unsigned in_queue = 0;

    list_for_each (other, &job->queue->arbiter->granted, struct arbiter_job, in_granted) {
        is_ahead &= other != job;
        in_queue += other->queue == job->queue;
        INVARIANT(!is_ahead || other->queue == job->queue || may_run_beside(other, job));
    }
    INVARIANT(in_queue == job->queue->granted);
}

void invariants_check(const struct arbiter *arbiter)
{
    INVARIANT(list_empty(&arbiter->changed));
    check_heap_order(&arbiter->alarms);
    check_heap_order(&arbiter->expiring);
    check_heap_order(&arbiter->minimums.with_work);
    INVARIANT(!arbiter->minimums.turn.queue || arbiter->minimums.turn.queue->contending);
    list_for_each (job, &arbiter->granted, struct arbiter_job, in_granted) {
        check_granted_job(job);
        if (!holds_nothing(arbiter))
            check_no_rival_is_granted(job);
    }
    list_for_each (held, &arbiter->draining, struct arbiter_job, in_draining)
        INVARIANT(!held->grant.go && held->handed && !held->outcome);
}
