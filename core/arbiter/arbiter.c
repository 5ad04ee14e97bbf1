/* A job's life in the arbiter: released, ready, handed to a runner, ended. */
#include "core/arbiter/internal.h"

static bool expires_before(const struct heap_node *a, const struct heap_node *b)
{
    const struct arbiter_job *x = container_of(a, struct arbiter_job, in_expiring);
    const struct arbiter_job *y = container_of(b, struct arbiter_job, in_expiring);

    if (x->deadline_ns != y->deadline_ns)
        return x->deadline_ns < y->deadline_ns;
    return x->id < y->id;
}

void arbiter_init(struct arbiter *arbiter, const struct arbiter_settings *settings)
{
    *arbiter = (struct arbiter){
        .settings = *settings,
        .expiring.before = expires_before,
        .wake_ns = NEVER,
        .all_cus = cu_set_range(0, settings->cus.count),
        .cu_epoch = 1,
    };
    if (!settings->policy)
        arbiter->settings.policy = policy_table[0];
    arbiter->round_until = work_allowance(arbiter);
    list_init(&arbiter->actions);
    list_init(&arbiter->unsettled);
    list_init(&arbiter->reservations);
    list_init(&arbiter->admitted);
    list_init(&arbiter->periodic);
    list_init(&arbiter->groups);
    minimum_init(arbiter);
    runqueue_init(arbiter);
    decision_init(arbiter);
    timeslices_init(arbiter);
}

void arbiter_note_change(struct arbiter_queue *queue)
{
    runqueue_dequeue(queue);
    list_move_to_end(&queue->arbiter->changed, &queue->in_changed);
    queue->arbiter->undecided = true;
}

void arbiter_post_action(struct arbiter_job *job, enum action action)
{
    job->pending |= 1U << action;
    if (!list_linked(&job->in_actions))
        list_append(&job->queue->arbiter->actions, &job->in_actions);
}

/* A decision never looks further into an in-order queue than its window. */
static void fill_window(struct arbiter_queue *queue)
{
    while (queue->window_count < window_of(queue)) {
        struct list *last = queue->window_last ? &queue->window_last->in_queue : &queue->jobs;
        struct arbiter_job *job = list_at(&queue->jobs, last->next, struct arbiter_job, in_queue);

        if (!job || job->unmet)
            return;
        heap_push(&queue->ready, &job->in_ready);
        queue->window_last = job;
        queue->window_count++;
    }
}

static void leave_ready(struct arbiter_job *job)
{
    struct arbiter_queue *queue = job->queue;

    if (!queue->contract.out_of_order && heap_holds(&queue->ready, &job->in_ready))
        queue->window_count--;
    if (queue->window_last == job)
        queue->window_last =
            list_at(&queue->jobs, job->in_queue.prev, struct arbiter_job, in_queue);
    heap_remove(&queue->ready, &job->in_ready);
}

/* Makes the job ready if nothing blocks it, and does the same for the jobs behind it. */
static void unblock(struct arbiter_job *job)
{
    if (job->unmet)
        return;
    arbiter_note_change(job->queue);
    if (job->queue->contract.out_of_order)
        heap_push(&job->queue->ready, &job->in_ready);
    else
        fill_window(job->queue);
}

void arbiter_watch_deadline(struct arbiter_job *job)
{
    struct heap *expiring = &job->queue->arbiter->expiring;

    heap_remove(expiring, &job->in_expiring);
    if (job->queue->contract.skip_late && job->deadline_ns != NEVER && !job->started)
        heap_push(expiring, &job->in_expiring);
}

void arbiter_release(struct arbiter_job *job, int64_t now)
{
    struct arbiter_queue *queue = job->queue;

    list_init(&job->in_granted);
    list_init(&job->in_draining);
    list_init(&job->in_undrained);
    list_init(&job->in_actions);
    list_init(&job->in_stale);
    job->unmet = job->after_count;
    job->held_ns = -arbiter_held_ns(queue, now);
    partition_fit_job(job);
    job->grant.cus = job->fitted;

    job->base_rank = ranking_of_job(job);
    admission_raise_max_priority(queue, job->base_rank.priority);
    preemption_note_work(queue->context, now);
    periodic_note_release(queue, job->release_ns);
    arbiter_watch_deadline(job);
    ranking_add_job(job);
    queue->unrecalled++;
    periodic_refile(queue);
    unblock(job);
    queue->arbiter->undecided = true;
}

void arbiter_withdraw_grant(struct arbiter_job *job)
{
    list_remove(&job->in_draining);
    list_remove(&job->in_undrained);
    if (!job->grant.go)
        return;
    INVARIANT(job->queue->granted > 0 && list_linked(&job->in_granted));
    job->grant.go = job->leading = false;
    job->queue->granted--;
    list_remove(&job->in_granted);
}

void arbiter_finish(struct arbiter_job *job, enum outcome outcome)
{
    if (job->outcome)
        return;
    job->queue->unrecalled -= !job->recall;
    job->outcome = outcome;
    preemption_note_end(job);
    timeouts_note_end(job);
    arbiter_note_change(job->queue);
    arbiter_withdraw_grant(job);
    leave_ready(job);
    heap_remove(&job->queue->arbiter->expiring, &job->in_expiring);
    deferred_pass_job(job);
    ranking_remove_job(job);
    if (!job->queue->contract.out_of_order)
        fill_window(job->queue);
    periodic_refile(job->queue);
    job->queue->arbiter->work_done += ENDING_WORK + job->after_count;
    arbiter_post_action(job, ACTION_END);
}

static void give_up(struct arbiter_job *job, enum outcome outcome)
{
    if (!job->handed) {
        arbiter_finish(job, outcome);
    } else if (!job->outcome && job->recall != OUTCOME_CANCELLED) {
        job->queue->unrecalled -= !job->recall;
        job->recall = outcome;
        arbiter_post_action(job, ACTION_RECALL);
    }
}

void arbiter_cancel(struct arbiter_job *job)
{
    give_up(job, OUTCOME_CANCELLED);
}

void arbiter_started(struct arbiter_job *job)
{
    job->started = true;
    job->queue->arbiter->undecided |= list_linked(&job->in_undrained); /* its timeout begins */
    heap_remove(&job->queue->arbiter->expiring, &job->in_expiring);
}

void arbiter_take_back(struct arbiter_job *job)
{
    if (job->outcome)
        return;
    arbiter_note_change(job->queue);
    arbiter_withdraw_grant(job);
    job->handed = false;
    job->timeout = (struct job_timeout){ 0 };
    job->overdue = false;
    job->pending = 0;
    list_remove(&job->in_actions);
    if (job->recall)
        arbiter_finish(job, job->recall);
}

bool arbiter_notify_dependant(struct arbiter_job *job)
{
    struct arbiter_edge *edge = heap_first(&job->dependants, struct arbiter_edge, in_dependants);
    struct arbiter_job *dependant;

    if (!edge)
        return false;
    dependant = edge->dependant;
    heap_remove(&job->dependants, &edge->in_dependants);
    INVARIANT(edge->prerequisite == job && dependant->unmet > 0);
    edge->prerequisite = NULL;
    job->queue->arbiter->work_done++;
    if (ran_to_end(job->outcome)) {
        dependant->unmet--;
        unblock(dependant);
    } else {
        dependant->failed_prerequisite = edge->alias ? edge->alias : job->label;
        arbiter_finish(dependant, edge->alias ? arbiter_outcome_for_others(job) : job->outcome);
    }
    return true;
}

/*
 * This runs when a job's ACTION_END is due, and not when the job ends, so that a long chain of
 * dependants needs no recursion. Returns false if the ACTION_END has had to be deferred.
 */
static bool notify_dependants(struct arbiter_job *job)
{
    struct arbiter_queue *queue = job->queue;

    while (job->dependants.root && queue->arbiter->work_done < queue->arbiter->round_until)
        arbiter_notify_dependant(job);
    if (!job->dependants.root)
        return true;
    list_move_to_end(&queue->ending, &job->in_actions);
    deferred_note_work(queue);
    return false;
}

static bool skip_if_expired(struct arbiter_job *job, int64_t now)
{
    struct arbiter *arbiter = job->queue->arbiter;

    if (job->deadline_ns > now || !heap_holds(&arbiter->expiring, &job->in_expiring))
        return false;
    heap_remove(&arbiter->expiring, &job->in_expiring);
    arbiter->work_done++;
    give_up(job, OUTCOME_SKIPPED);
    return true;
}

/* Each kind of work has an allowance of its own, so that none can starve another. */
static void begin_round(struct arbiter *arbiter, int64_t now)
{
    struct arbiter_job *job;

    arbiter->round_ns = now;
    arbiter->has_resumed = !list_empty(&arbiter->unsettled);
    if (arbiter->has_resumed)
        deferred_resume(arbiter);
    for (uint64_t until = work_allowance(arbiter); arbiter->work_done < until;) {
        job = heap_first(&arbiter->expiring, struct arbiter_job, in_expiring);
        if (!job || !skip_if_expired(job, now))
            break;
    }
    arbiter->round_until = work_allowance(arbiter);
}

static struct arbiter_job *first_with_action(struct arbiter *arbiter)
{
    struct arbiter_job *job;

    do
        job = list_first(&arbiter->actions, struct arbiter_job, in_actions);
    while (job && job->outcome && !notify_dependants(job));
    return job;
}

static enum action take_action(struct arbiter_job *job, int64_t now)
{
    enum action action = (enum action)__builtin_ctz(job->pending);

    job->pending = action == ACTION_END ? 0 : job->pending & ~(1U << action);
    if (!job->pending)
        list_remove(&job->in_actions);
    if (action == ACTION_END) {
        job->held_ns += arbiter_held_ns(job->queue, now);
        job->held_by = job->held_ns ? job->queue->held_by : 0;
        blocking_add_to_hold(job);
    }
    return action;
}

__attribute__((noinline)) static struct arbiter_job *find_next(struct arbiter *arbiter, int64_t now,
                                                               enum action *action)
{
    struct arbiter_job *job;

    if (now != arbiter->round_ns || !arbiter->settings.work_limit)
        begin_round(arbiter, now);
    job = first_with_action(arbiter);
    if (!job && (arbiter->undecided || now >= arbiter->wake_ns)) {
        decision_make(arbiter, now);
        job = first_with_action(arbiter);
    }
    if (job) {
        if (job->grant.go)
            skip_if_expired(job, now); /* it was granted while too many others had to be skipped */
        *action = take_action(job, now);
    } else if (arbiter->has_resumed || !list_empty(&arbiter->unsettled)) {
        arbiter->wake_ns = now; /* even work that is now done may have left some to other devices */
    }
    return job;
}

/* Most calls find nothing to do, and then cost only these tests. */
struct arbiter_job *arbiter_next(struct arbiter *arbiter, int64_t now, enum action *action)
{
    if (now < arbiter->wake_ns && !arbiter->undecided && list_empty(&arbiter->actions) &&
        list_empty(&arbiter->unsettled))
        return NULL;
    return find_next(arbiter, now, action);
}
