/*
 * A decision takes the ready jobs in order of rank, and grants each job that no job ahead of it
 * blocks. A held job still blocks lower jobs, so that jobs on few CUs cannot starve a job that
 * needs many.
 *
 * Where the policy holds nothing, no queue affects another. A queue is then on the run queue only
 * for the decision that follows a change to it, and keeps its grants through all other decisions.
 */
#include "core/arbiter/internal.h"

/*
 * The shortest report interval for a held job. With almost no budget left, its runner would
 * otherwise report at every poll until the job had drained.
 */
#define SHORTEST_HELD_REPORT_NS (50 * USEC)

enum {
    /* These bound a decision's cost. They are reached only by many queues on disjoint CUs. */
    PIPELINED_MAX = 64, /* after so many jobs, only one job of each queue is considered */
    LOOKAHEAD = 256,
};

static bool alarm_before(const struct heap_node *a, const struct heap_node *b)
{
    const struct arbiter_queue *x = container_of(a, struct arbiter_queue, in_alarms);
    const struct arbiter_queue *y = container_of(b, struct arbiter_queue, in_alarms);

    return x->alarm_ns != y->alarm_ns ? x->alarm_ns < y->alarm_ns : x->id < y->id;
}

void decision_init(struct arbiter *arbiter)
{
    arbiter->alarms.before = alarm_before;
    arbiter->best_waiting = NO_PRECEDENCE;
    list_init(&arbiter->granted);
    list_init(&arbiter->draining);
    list_init(&arbiter->undrained);
    list_init(&arbiter->changed);
}

static void update_queue(struct arbiter_queue *queue, int64_t now)
{
    struct arbiter *arbiter = queue->arbiter;
    bool was_contending = queue->contending;
    int64_t renewal, release_timeout;
    enum stop stop;

    budget_update_caps(queue, now);
    stop = arbiter_stop(queue, now);
    queue->contending = best_job(queue) && stop == STOP_NONE && !queue->sweep.cancels;
    if (!was_contending)
        queue->served_in_gap = arbiter->gap_count;
    minimum_update_queue(queue, now);
    renewal = budget_update(queue, !was_contending, now);
    release_timeout = periodic_update(queue, was_contending && !queue->contending, now);

    heap_remove(&arbiter->alarms, &queue->in_alarms);
    queue->alarm_ns = MIN(renewal, release_timeout);
    if (stop == STOP_CAPPED && best_job(queue))
        queue->alarm_ns = MIN(queue->alarm_ns, budget_capped_until(queue));
    if (queue->alarm_ns != NEVER)
        heap_push(&arbiter->alarms, &queue->in_alarms);
}

/*
 * How long others wait for a held job to drain. Admission assumed that a reservation is blocked for
 * at most max_blocking, so on a device with reservations the wait ends after that time.
 */
static int64_t handover_timeout(const struct arbiter *arbiter)
{
    if (list_empty(&arbiter->reservations))
        return HANDOVER_TIMEOUT_NS;
    return arbiter->settings.max_blocking_ns;
}

/* All draining jobs have the same timeout, so their list is in the order of these deadlines. */
static int64_t drain_deadline(const struct arbiter_job *job)
{
    return job->draining_since_ns + handover_timeout(job->queue->arbiter);
}

void decision_start_draining(struct arbiter_job *job, int64_t now)
{
    struct arbiter *arbiter = job->queue->arbiter;

    INVARIANT(!job->grant.go && !list_linked(&job->in_draining));
    job->drain_expired = false;
    job->draining_since_ns = now;
    list_append(&arbiter->draining, &job->in_draining);
    timeouts_note_hold(job);
}

static bool may_get_short_slice(const struct arbiter_context *context)
{
    return timeslices_is_short(context) ||
           (context->settable && context->arbiter->contexts_are_ranked);
}

/*
 * A held job has not drained in time. Normally it is dropped from the draining list, so that others
 * stop waiting for it. There are two exceptions.
 *
 * Others keep waiting for an unstoppable job until its own timeout, unless a reservation needs the
 * device.
 *
 * A job whose context has or may get a short slice stays listed, because timeslices.c must know
 * that it has work in flight. Only other short-slice contexts still wait for it.
 */
static void handle_drain_timeout(struct arbiter_job *held, int64_t now)
{
    const struct arbiter *arbiter = held->queue->arbiter;
    bool reserved = !list_empty(&arbiter->reservations);

    list_remove(&held->in_draining);
    if (held->unstoppable && held->started && (!reserved || held->queue->takes_turns)) {
        if (!held->overdue)
            decision_start_draining(held, now);
        held->drain_expired = reserved;
    } else if (may_get_short_slice(held->queue->context) && !held->queue->suspended) {
        decision_start_draining(held, now);
        held->drain_expired = true;
    }
}

static void apply_due_changes(struct arbiter *arbiter, int64_t now)
{
    struct arbiter_queue *due;
    struct arbiter_job *job;

    while ((due = heap_first(&arbiter->alarms, struct arbiter_queue, in_alarms)) &&
           due->alarm_ns <= now) {
        heap_remove(&arbiter->alarms, &due->in_alarms);
        arbiter_note_change(due);
    }
    while ((job = list_first(&arbiter->draining, struct arbiter_job, in_draining)) &&
           drain_deadline(job) <= now)
        handle_drain_timeout(job, now);
    list_for_each (queue, &arbiter->changed, struct arbiter_queue, in_changed)
        update_queue(queue, now);
    runqueue_requeue_changed(arbiter);
}

bool decision_blocks(const struct arbiter_job *ahead, const struct arbiter_job *job)
{
    const struct arbiter_queue *queue = job->queue;

    if (!may_hold(ahead->queue, queue))
        return false;
    if (ahead->queue == queue) {
        /* The runner keeps a queue's granted jobs in order, or overlaps those of equal priority. */
        if (ahead->chosen && (!queue->contract.out_of_order || !has_higher_priority(ahead, job)))
            return false;
    } else if (queue->arbiter->settings.policy->enforcement == ENFORCE_ONE_QUEUE) {
        return true;
    } else if (ahead->queue->contract.overlap && has_higher_priority(ahead, job)) {
        return both_have_short_slices(ahead->queue, queue);
    }
    return partition_are_rivals(ahead->queue, &ahead->fitted, queue, &job->fitted);
}

static bool preempts(const struct arbiter_job *job, const struct arbiter_job *held)
{
    return job->queue->context != held->queue->context &&
           context_is_preemptible(held->queue->context) &&
           precedence_of(job) > precedence_of(held) &&
           !has_several_reservations(job->queue->arbiter);
}

/*
 * Whether `job` must wait for the launches of `held` to end before it starts. Overtaking lets an
 * urgent job in sooner, but then the two jobs run together and each is charged for the other's
 * time. So a job that merely has its turn by weight waits, and so does a job before or after a
 * minimum's turn.
 *
 * An overtaken launch also stays on the device, where it can later take time from a reservation. So
 * if the device has reservations, every job waits, except that the only reservation may overtake
 * work in its own context, or preempt another context.
 */
static bool must_let_drain(const struct arbiter_job *held, const struct arbiter_job *job)
{
    const struct arbiter_queue *queue = job->queue;

    if (held->queue == queue || !may_hold(held->queue, queue) ||
        !partition_are_rivals(held->queue, &held->grant.cus, queue, &job->fitted))
        return false;
    if ((held->queue->takes_turns && queue->takes_turns) ||
        both_have_short_slices(held->queue, queue))
        return true;
    if (held->drain_expired || preempts(job, held))
        return false;
    if (arbiter_has_other_reservation(queue))
        return true;
    if (queue->on_budget)
        return held->queue->context != queue->context;
    if (has_turn(queue) || held->queue->granted_in_turn)
        return true;
    if (has_higher_priority(held, job) || has_higher_priority(job, held) ||
        is_ordered_across_tenants(job))
        return false;
    return held->queue->tenant != queue->tenant || job->rank.deadline_ns == NEVER;
}

static const struct arbiter_job *find_obstacle(struct arbiter *arbiter, struct list *ahead,
                                               const struct arbiter_job *job)
{
    if (holds_nothing(arbiter))
        return NULL;
    list_for_each (other, ahead, struct arbiter_job, in_considered)
        if (decision_blocks(other, job))
            return other;
    if (!enforces_ranks(arbiter))
        return NULL;

    /* A granted job waits for no drain, unless its context has just been given a short slice. */
    list_for_each (held, &arbiter->draining, struct arbiter_job, in_draining)
        if ((!job->grant.go || both_have_short_slices(held->queue, job->queue)) &&
            must_let_drain(held, job))
            return held;
    if (job->grant.go)
        return NULL;

    /* A granted job that this job blocks is about to be held, and will have to drain too. */
    list_for_each (held, &arbiter->granted, struct arbiter_job, in_granted) {
        partition_fit_job(held);
        if (!held->chosen && must_let_drain(held, job) && decision_blocks(job, held))
            return held;
    }
    return NULL;
}

static void record_choice(struct arbiter_job *job, const struct arbiter_job *obstacle)
{
    struct arbiter_queue *queue = job->queue;

    job->chosen = !obstacle;
    job->leading = job->chosen && queue->chosen++ == 0;
    if (job->leading)
        queue->delays_a_peer = false;
    if (obstacle && !queue->stalled) {
        queue->arbiter->best_waiting = MAX(queue->arbiter->best_waiting, precedence_of(job));
        queue->arbiter->holds_paced_job |=
            !job->grant.contested || job->grant.allowance_ns != NEVER;
    }
    if (obstacle && queue->considered == 0)
        queue->held_by = obstacle->queue->id;
    if (obstacle && obstacle->rank.priority == job->rank.priority)
        obstacle->queue->delays_a_peer = true;
    queue->considered++;
}

/* Moves the best ready jobs to the list, in order of rank, and marks the jobs to grant. */
static void consider_jobs(struct arbiter *arbiter, struct list *considered)
{
    size_t step = !holds_nothing(arbiter);
    struct arbiter_queue *queue;

    for (size_t count = 0; count < LOOKAHEAD && (queue = runqueue_first(arbiter)); count += step) {
        struct arbiter_job *job = best_job(queue);

        partition_fit_job(job);
        record_choice(job, find_obstacle(arbiter, considered, job));
        runqueue_dequeue(queue);
        heap_remove(&queue->ready, &job->in_ready);
        list_append(considered, &job->in_considered);
        if (!job->chosen && job->whole_device && !queue->contract.overlap && !queue->stalled)
            break;
        if (queue->considered < window_of(queue) && count < PIPELINED_MAX &&
            (job->chosen || queue->contract.out_of_order))
            runqueue_enqueue(queue);
    }
}

/*
 * Returns the considered jobs to their heaps, worst first. Each job then becomes its heap's root,
 * which makes it cheap for the next decision to take them out again.
 */
static void put_back(struct list *considered)
{
    struct arbiter_job *job;

    while ((job = list_last(considered, struct arbiter_job, in_considered))) {
        const struct arbiter_job *next;

        list_remove(&job->in_considered);
        job->chosen = false;
        job->queue->considered = job->queue->chosen = 0;
        runqueue_dequeue(job->queue);
        heap_push(&job->queue->ready, &job->in_ready);
        next = list_last(considered, struct arbiter_job, in_considered);
        if ((!next || next->queue != job->queue) && !holds_nothing(job->queue->arbiter))
            runqueue_enqueue(job->queue);
    }
}

static void give_grant(struct arbiter *arbiter, struct arbiter_job *job, int64_t now)
{
    struct grant grant = grants_compute(job, now);

    minimum_note_grant(job->queue, now);
    if (!job->grant.go) {
        job->queue->granted++;
        job->grant_ns = job->handed || job->grant_ns ? job->grant_ns : now;
        job->handed = true;
        list_remove(&job->in_draining);
        list_remove(&job->in_undrained);
        blocking_note_grant(job, now);
        list_move_to_end(&arbiter->changed, &job->queue->in_changed);
    }
    list_move_to_end(&arbiter->granted, &job->in_granted);
    if (job->awaits_grant || !grant_equal(&grant, &job->grant)) {
        job->awaits_grant = false;
        job->grant = grant;
        arbiter_post_action(job, ACTION_GRANT);
    }
}

static bool changed_queues_keep_their_grants(const struct arbiter *arbiter,
                                             const struct list *considered)
{
    size_t granted = 0, kept = 0;

    list_for_each (queue, &arbiter->changed, struct arbiter_queue, in_changed)
        granted += queue->granted;
    list_for_each (job, considered, struct arbiter_job, in_considered)
        kept += job->grant.go;
    return kept == granted;
}

static void hold_losers(struct arbiter *arbiter, const struct list *considered, int64_t now)
{
    if (holds_nothing(arbiter) && changed_queues_keep_their_grants(arbiter, considered))
        return;
    list_for_each_safe (loser, &arbiter->granted, struct arbiter_job, in_granted) {
        if (loser->chosen || (holds_nothing(arbiter) && !list_linked(&loser->queue->in_changed)))
            continue;
        arbiter_withdraw_grant(loser);
        loser->grant.report_ns = MAX(loser->grant.report_ns, SHORTEST_HELD_REPORT_NS);
        arbiter_post_action(loser, ACTION_GRANT);
        loser->was_held = true;
        loser->draining_ns = 0;
        decision_start_draining(loser, now);
        list_move_to_end(&arbiter->changed, &loser->queue->in_changed);
    }
}

/* Holds go out first, so that a runner never has two rivals granted at once. */
static void apply_choices(struct arbiter *arbiter, struct list *considered, int64_t now)
{
    hold_losers(arbiter, considered, now);
    list_for_each (winner, considered, struct arbiter_job, in_considered)
        if (winner->chosen)
            give_grant(arbiter, winner, now);
}

int64_t arbiter_held_ns(const struct arbiter_queue *queue, int64_t now)
{
    return queue->held_total_ns + (queue->held ? now - queue->held_since_ns : 0);
}

/*
 * Updates how long each changed queue has been held, and by whom. A queue that the decision did not
 * reach counts as held by the best job.
 */
static void account_holds(struct arbiter *arbiter, struct list *considered, int64_t now)
{
    const struct arbiter_job *best = list_first(considered, struct arbiter_job, in_considered);
    struct arbiter_queue *queue;

    while ((queue = list_pop(&arbiter->changed, struct arbiter_queue, in_changed))) {
        queue->held_total_ns = arbiter_held_ns(queue, now);
        queue->held_since_ns = now;
        queue->held = queue->contending && !queue->granted;
        if (queue->held && !queue->considered && best)
            queue->held_by = best->queue->id;
    }
}

static int64_t next_wake(struct arbiter *arbiter)
{
    const struct arbiter_job *expiring =
        heap_first(&arbiter->expiring, struct arbiter_job, in_expiring);
    const struct arbiter_job *held =
        list_first(&arbiter->draining, struct arbiter_job, in_draining);
    const struct arbiter_queue *due = heap_first(&arbiter->alarms, struct arbiter_queue, in_alarms);
    int64_t wake = MIN(expiring ? expiring->deadline_ns : NEVER, due ? due->alarm_ns : NEVER);

    wake = MIN(wake, arbiter->slices_due_ns);
    return MIN(wake, held ? drain_deadline(held) : NEVER);
}

void decision_make(struct arbiter *arbiter, int64_t now)
{
    struct list considered;
    int64_t minimum_due_ns;

    list_init(&considered);
    arbiter->best_waiting = NO_PRECEDENCE;
    arbiter->holds_paced_job = false;
    arbiter->decisions++;
    timeouts_count_elapsed(arbiter, now);
    preemption_count_elapsed(arbiter, now);
    minimum_count_elapsed(arbiter, now);
    apply_due_changes(arbiter, now);
    minimum_choose_turn(arbiter, now);
    timeslices_update(arbiter, now);
    consider_jobs(arbiter, &considered);
    apply_choices(arbiter, &considered, now);
    account_holds(arbiter, &considered, now);
    put_back(&considered);
    preemption_note_grants(arbiter);
    arbiter->wake_ns = timeouts_update(arbiter, now);
    arbiter->wake_ns = MIN(arbiter->wake_ns, next_wake(arbiter));
    minimum_due_ns = minimum_note_decision(arbiter, now);
    arbiter->wake_ns = MIN(arbiter->wake_ns, minimum_due_ns);
    arbiter->decided_ns = now;
    arbiter->undecided = false;
    if (CHECK_INVARIANTS)
        invariants_check(arbiter);
}

bool arbiter_holds_paced_job(const struct arbiter *arbiter)
{
    return arbiter->holds_paced_job;
}

bool arbiter_is_outranked(const struct arbiter_job *job)
{
    list_for_each (granted, &job->queue->arbiter->granted, struct arbiter_job, in_granted)
        if (granted->queue->on_budget || rank_compare(granted->rank, job->rank) < 0)
            return true;
    return false;
}

bool arbiter_runs_lower(const struct arbiter *arbiter, int32_t priority)
{
    list_for_each (granted, &arbiter->granted, struct arbiter_job, in_granted)
        if (granted->rank.priority < priority)
            return true;
    return false;
}
