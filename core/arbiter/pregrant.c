/*
 * Pregrants. A runner with its own context starts a job on one without asking, and tells the
 * arbiter afterwards. So a queue has one only while a job released now would be granted whatever
 * its deadline: no job that outranks or ties it is running on its CUs, and none is waiting.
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

    /* A short-slice context could start unasked just as the arbiter grants another. */
    if (timeslices_is_short(queue->context) && queue->context->hands_over)
        return false;
    list_for_each (granted, &arbiter->granted, struct arbiter_job, in_granted)
        if (granted->queue != queue && precedence_of(granted) >= precedence &&
            decision_blocks(granted, next))
            return false;
    return true;
}

struct grant arbiter_pregrant(struct arbiter_queue *queue, int64_t now)
{
    struct arbiter_job next = {
        .queue = queue,
        .rank = { queue->base_priority, NEVER },
    };

    partition_fit_job(&next);
    if (may_start_now(&next, now))
        return grants_compute(&next, now);
    return (struct grant){ .rank = next.rank, .cus = next.fitted };
}

/*
 * Others wait for it only if it could have had a pregrant. Else a runner could keep them
 * waiting for ever, by claiming one start after another.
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
