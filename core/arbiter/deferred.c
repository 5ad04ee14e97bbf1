/*
 * One event can concern any number of jobs: a queue closes or changes its terms, a rank is passed
 * down a long chain, or a job with many dependants ends. Where settings.work_limit is set, the
 * event does only that much of the work. The rest is kept with the queues that it concerns, and
 * they take turns at it between decisions. Without a limit, every event finishes its own work.
 */
#include "core/arbiter/internal.h"

void deferred_init_queue(struct arbiter_queue *queue)
{
    list_init(&queue->in_unsettled);
    list_init(&queue->stale);
    list_init(&queue->ending);
}

void deferred_note_work(struct arbiter_queue *queue)
{
    if (!list_linked(&queue->in_unsettled))
        list_append(&queue->arbiter->unsettled, &queue->in_unsettled);
}

static struct arbiter_job *job_after(const struct arbiter_job *job)
{
    return list_at(&job->queue->jobs, job->in_queue.next, struct arbiter_job, in_queue);
}

void deferred_pass_job(const struct arbiter_job *job)
{
    struct sweep *sweep = &job->queue->sweep;

    if (sweep->next != job)
        return;
    sweep->next = job_after(job);
    if (sweep->next && sweep->next->id <= sweep->through_id)
        return;
    *sweep = (struct sweep){ 0 };
    arbiter_note_change(job->queue);
}

static void sweep_one_job(struct arbiter_queue *queue)
{
    const struct sweep sweep = queue->sweep;
    struct arbiter_job *job = sweep.next;

    queue->arbiter->work_done += SWEEP_WORK;
    deferred_pass_job(job);
    if (sweep.cancels && job->id <= sweep.cancel_through_id)
        arbiter_cancel(job);
    if (sweep.applies_terms && !job->outcome && !queue->closed) {
        arbiter_watch_deadline(job);
        ranking_apply_terms(job);
    }
}

/* Returns false if the queue had no work left. */
static bool take_step(struct arbiter_queue *queue)
{
    struct arbiter_job *ended = list_first(&queue->ending, struct arbiter_job, in_actions);

    if (ended && !arbiter_notify_dependant(ended)) {
        queue->arbiter->work_done += ENDING_WORK + ended->after_count;
        list_move_to_end(&queue->arbiter->actions, &ended->in_actions);
    }
    if (!queue->sweep.next)
        return ranking_take_step(queue) || ended;
    sweep_one_job(queue);
    return true;
}

/* The allowance is shared, because many queues can close between two decisions. */
void deferred_start_work(struct arbiter_queue *queue)
{
    while (queue->arbiter->work_done < queue->arbiter->round_until)
        if (!take_step(queue))
            return;
    deferred_note_work(queue);
}

static void start_sweep(struct arbiter_queue *queue)
{
    queue->sweep.next = list_first(&queue->jobs, struct arbiter_job, in_queue);
    queue->sweep.through_id = list_last(&queue->jobs, struct arbiter_job, in_queue)->id;
    arbiter_note_change(queue);
    deferred_start_work(queue);
}

uint64_t arbiter_cancel_all(struct arbiter_queue *queue)
{
    uint64_t count = queue->unrecalled;

    if (list_empty(&queue->jobs))
        return 0;
    queue->sweep.cancels = true;
    queue->sweep.cancel_through_id = list_last(&queue->jobs, struct arbiter_job, in_queue)->id;
    start_sweep(queue);
    return count;
}

void deferred_apply_terms(struct arbiter_queue *queue)
{
    if (list_empty(&queue->jobs))
        return;
    queue->sweep.applies_terms = true;
    start_sweep(queue);
}

void deferred_resume(struct arbiter *arbiter)
{
    uint64_t until = work_allowance(arbiter);
    struct arbiter_queue *queue;

    while (arbiter->work_done++ < until &&
           (queue = list_pop(&arbiter->unsettled, struct arbiter_queue, in_unsettled)))
        if (take_step(queue))
            deferred_note_work(queue);
}
