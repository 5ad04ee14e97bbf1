/*
 * A pregrant lets a runner with its own context start a job without asking, and tell the arbiter
 * afterwards. A queue therefore has a pregrant only while a job released now would be granted
 * whatever its deadline: no job of equal or higher precedence is waiting, and none that is granted
 * would block the new job.
 */
#include "core/arbiter/internal.h"

static bool may_start_now(const struct arbiter_job *next, int64_t now)
{
    const struct arbiter_queue *queue = next->queue;
    const struct arbiter *arbiter = queue->arbiter;
    int32_t precedence =
        budget_is_available(queue, now) ? RESERVED_PRECEDENCE : next->rank.priority;

    if (queue->closed || queue->held || arbiter_stop(queue, now) != STOP_NONE)
        return false;
    if (holds_nothing(arbiter))
        return true;
    if (arbiter->best_waiting >= precedence)
        return false;

    /*
     * Two short-slice contexts must never have work at once, and this context could start on its
     * pregrant just as the arbiter grants another.
     */
    if (timeslices_is_short(queue->context) && queue->context->hands_over)
        return false;
    list_for_each (granted, &arbiter->granted, struct arbiter_job, in_granted)
        if (granted->queue == queue
                ? queue->contract.out_of_order && has_higher_priority(granted, next)
                : precedence_of(granted) >= precedence && decision_blocks(granted, next))
            return false;
    return true;
}

struct grant arbiter_pregrant(struct arbiter_queue *queue, int64_t now)
{
    struct arbiter_job next = {
        .queue = queue,
        .rank = { .priority = queue->base_priority, .deadline_ns = NEVER },
    };

    partition_fit_job(&next);
    if (may_start_now(&next, now))
        return grants_compute(&next, now);
    return (struct grant){ .rank = next.rank, .cus = next.fitted };
}

/*
 * Other jobs wait for this job to drain only if its queue could have had a pregrant. Otherwise a
 * runner could keep them waiting for ever, by claiming one start after another.
 */
void arbiter_start_pregranted(struct arbiter_job *job, int64_t start_ns, int64_t now)
{
    arbiter_started(job);
    if (job->handed || job->outcome)
        return;
    job->handed = true;
    job->grant_ns = start_ns;
    if (may_start_now(job, now))
        decision_start_draining(job, now);
    arbiter_note_change(job->queue);
}
