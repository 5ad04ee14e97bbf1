/* Shared by the arbiter's parts. */
#pragma once

#include "core/arbiter/arbiter.h"
#include "core/invariant.h"

/* How many of the queue's jobs may be granted at once. */
static inline unsigned window_of(const struct arbiter_queue *queue)
{
    return MIN(QUEUE_WINDOW + queue->extra_window, WIDEST_WINDOW);
}

static inline bool holds_nothing(const struct arbiter *arbiter)
{
    return arbiter->settings.policy->enforcement == ENFORCE_NOTHING;
}

static inline bool enforces_ranks(const struct arbiter *arbiter)
{
    return policy_enforces_ranks(arbiter->settings.policy);
}

static inline bool is_reserved(const struct arbiter_queue *queue)
{
    return list_linked(&queue->in_reservations);
}

static inline uint32_t group_cap(const struct arbiter_group *group)
{
    return group ? group->contract.cap : 0;
}

static inline bool is_under_cap(const struct arbiter_queue *queue)
{
    return queue->contract.cap || group_cap(queue->group) || group_cap(queue->class_group) ||
           queue->tenant->cap;
}

static inline bool has_own_priorities(const struct arbiter_queue *queue)
{
    return queue->tenant->standing.has_own_priorities && enforces_ranks(queue->arbiter) &&
           !queue->arbiter->settings.policy->orders_across_tenants;
}

static inline bool has_higher_priority(const struct arbiter_job *a, const struct arbiter_job *b)
{
    if (a->rank.priority != b->rank.priority)
        return a->rank.priority > b->rank.priority;
    return a->queue->tenant == b->queue->tenant && a->rank.in_tenant > b->rank.in_tenant;
}

static inline bool is_answering(const struct arbiter_queue *queue)
{
    return !queue->suspended && !queue->stalled;
}

static inline bool may_hold(const struct arbiter_queue *queue, const struct arbiter_queue *other)
{
    return !queue->suspended && (!queue->stalled || queue->context == other->context);
}

/* Iterates over the granted jobs, and then over the held jobs that are still draining. */
static inline struct arbiter_job *next_in_flight(struct arbiter *arbiter, struct arbiter_job *job)
{
    if (job && !job->grant.go)
        return list_at(&arbiter->draining, job->in_draining.next, struct arbiter_job, in_draining);
    job = list_at(&arbiter->granted, (job ? &job->in_granted : &arbiter->granted)->next,
                  struct arbiter_job, in_granted);
    return job ? job : list_first(&arbiter->draining, struct arbiter_job, in_draining);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument declares a variable. */
#define for_each_job_in_flight(job, arbiter)                                                       \
    for (struct arbiter_job *job = next_in_flight(arbiter, NULL); job;                             \
         job = next_in_flight(arbiter, job))
/* NOLINTEND(bugprone-macro-parentheses) */

/* arbiter.c: a job's life */

void arbiter_post_action(struct arbiter_job *job, enum action action);
void arbiter_withdraw_grant(struct arbiter_job *job);
void arbiter_watch_deadline(struct arbiter_job *job);

/* Tells one of an ended job's dependants. Returns false if none was left. */
bool arbiter_notify_dependant(struct arbiter_job *job);

/*
 * Call this before changing anything that the queue is ordered by. It takes the queue off the run
 * queue until the next decision.
 */
void arbiter_note_change(struct arbiter_queue *queue);

/* deferred.c: work on very many jobs */

enum {
    SWEEP_WORK = 4,
    ENDING_WORK = 16, /* includes the caller's handling of the ACTION_END */
};

/* The value of arbiter->work_done at which work that begins now must stop. */
static inline uint64_t work_allowance(const struct arbiter *arbiter)
{
    unsigned limit = arbiter->settings.work_limit;

    return limit ? arbiter->work_done + limit : UINT64_MAX;
}

void deferred_init_queue(struct arbiter_queue *queue);

/* The queue has new work. The first function does as much of it as the limit allows; the second
 * none.
 */
void deferred_start_work(struct arbiter_queue *queue);
void deferred_note_work(struct arbiter_queue *queue);
void deferred_resume(struct arbiter *arbiter);

/* Makes the queue's jobs follow its contract, after that has changed. */
void deferred_apply_terms(struct arbiter_queue *queue);

/* Moves the queue's sweep past this job, if the job is its next. */
void deferred_pass_job(const struct arbiter_job *job);

/* admission.c: a queue's contract */

void admission_raise_max_priority(struct arbiter_queue *queue, int32_t priority);

/* Between these two, the queue's terms and whatever ranks its jobs may change. */
void admission_give_terms_back(struct arbiter_queue *queue);
void admission_take_terms(struct arbiter_queue *queue);

/* minimum.c: admitting minimums, and how far behind they are */

void minimum_init(struct arbiter *arbiter);

static inline uint32_t minimum_total(const struct arbiter *arbiter)
{
    return arbiter->minimums.admitted + arbiter->minimums.set_aside;
}

/* As reservation_check(), for the minimum in `wanted`. */
int minimum_check(const struct arbiter *arbiter, const struct arbiter_tenant *tenant,
                  const struct contract *wanted, const char *kind, const char *name,
                  struct reason *why);
void minimum_admit(struct arbiter *arbiter, struct minimum *minimum, uint32_t percent);

/* Sets *warning if the tenant's minimum does not fit, and otherwise leaves it alone. */
void minimum_admit_tenant(struct arbiter *arbiter, struct arbiter_tenant *tenant,
                          struct reason *warning);

/* Makes the queue a member of its minimums while it is contending. */
void minimum_update_queue(struct arbiter_queue *queue, int64_t now);
void minimum_remove_queue(struct arbiter_queue *queue); /* once it has left its tenant */
void minimum_serve(struct arbiter_queue *queue, int64_t used_ns, int64_t now);

/* minimum_turn.c: the turns in which minimums catch up */

/*
 * Each decision begins with the first of these, calls the second once the run queue is up to date,
 * and ends with the third, which says when one is next due.
 */
void minimum_count_elapsed(struct arbiter *arbiter, int64_t now);
void minimum_choose_turn(struct arbiter *arbiter, int64_t now);
int64_t minimum_note_decision(struct arbiter *arbiter, int64_t now);

void minimum_end_turn(struct arbiter *arbiter, int64_t now);
void minimum_note_grant(struct arbiter_queue *queue, int64_t now); /* before `granted` counts it */
void minimum_charge(struct arbiter_job *job, const struct usage *usage);

static inline bool has_turn(const struct arbiter_queue *queue)
{
    return queue->arbiter->minimums.turn.queue == queue;
}

/* The job's priority, or the higher one up to which its queue's turn passes other jobs. */
static inline int32_t priority_in_turn(const struct arbiter_job *job)
{
    const struct minimum_turn *turn = &job->queue->arbiter->minimums.turn;

    return turn->queue == job->queue ? MAX(turn->priority, job->rank.priority) : job->rank.priority;
}

/* Whether turns have lately displaced work of this priority. */
static inline bool minimum_presses(const struct arbiter *arbiter, int32_t priority, int64_t now)
{
    return now < arbiter->minimums.pressed_until_ns &&
           priority <= arbiter->minimums.pressed_priority;
}

/* reservation.c: admitting budgets */

void reservation_init(struct reservation *reservation, const struct contract *terms,
                      const struct arbiter_tenant *tenant, const struct arbiter_group *group);

/*
 * Checks whether the reservation, which must not be admitted now, could have the budget in
 * `wanted`. A contract without a budget passes. `kind` and `name` describe the owner in the error.
 */
int reservation_check(const struct arbiter *arbiter, const struct reservation *reservation,
                      const struct contract *wanted, const char *kind, const char *name,
                      struct reason *why);
void reservation_admit(struct arbiter *arbiter, struct reservation *reservation);
uint32_t reservation_total_percent(const struct arbiter *arbiter); /* rounded up */
void reservation_withdraw(struct reservation *reservation);

/* Keeps the spent fraction of the budget the same after the terms have changed. */
void reservation_rescale(struct reservation *reservation, int64_t old_budget_ns);

/* Gives an open queue its own reservation, or else its group's, if either is admitted. */
void reservation_choose(struct arbiter_queue *queue);

/* partition.c: exclusive CUs */

int partition_place_queue(const struct arbiter *arbiter, const struct arbiter_queue *queue,
                          const struct contract *contract, struct cu_set *cus, struct reason *why);

/* Checks whether these CUs could be a new partition. */
int partition_check(const struct arbiter *arbiter, const char *name, const struct cu_set *cus,
                    struct reason *why);
bool partition_uses_kept_cus(const struct arbiter_queue *queue); /* see arbiter_keep_cus() */
void partition_claim_cus(struct arbiter_queue *queue);
void partition_release_cus(struct arbiter_queue *queue);
void partition_release_group(struct arbiter_group *group);

/* Brings job->fitted up to date. */
void partition_fit_job(struct arbiter_job *job);

/* Whether the device cannot run these two queues' work at once, on these CUs. */
bool partition_are_rivals(const struct arbiter_queue *a, const struct cu_set *a_cus,
                          const struct arbiter_queue *b, const struct cu_set *b_cus);

/* ranking.c: the order of a queue's jobs */

void ranking_init_queue(struct arbiter_queue *queue);
bool ranking_outranks(const struct arbiter_job *a, const struct arbiter_job *b);

/* What the policy gives to a job, and to a job of this queue that has no terms of its own. */
struct rank ranking_of_job(const struct arbiter_job *job);
int32_t ranking_base_priority(const struct arbiter_queue *queue);

/* Gives the job the base rank of its queue's new contract, and marks the job stale. */
void ranking_apply_terms(struct arbiter_job *job);

/* Does some of the queue's deferred work on ranks. Returns false if there was none. */
bool ranking_take_step(struct arbiter_queue *queue);

/*
 * Adding a job to its queue passes its rank on to the jobs that it waits for. Removing the job
 * undoes that.
 */
void ranking_add_job(struct arbiter_job *job);
void ranking_remove_job(struct arbiter_job *job);

static inline struct arbiter_job *best_job(const struct arbiter_queue *queue)
{
    return heap_first(&queue->ready, struct arbiter_job, in_ready);
}

/* runqueue.c: the order of queues */

/* Whether the job's rank alone decides its place, so that tenants' shares play no part. */
static inline bool is_ordered_across_tenants(const struct arbiter_job *job)
{
    return job->queue->arbiter->settings.policy->orders_across_tenants &&
           job->rank.deadline_ns != NEVER;
}

void runqueue_init(struct arbiter *arbiter);
void runqueue_init_group(struct arbiter_group *group);
struct arbiter_queue *runqueue_first(const struct arbiter *arbiter);
struct arbiter_queue *runqueue_first_by_rank(const struct arbiter *arbiter); /* ignores any turn */
void runqueue_dequeue(struct arbiter_queue *queue);
void runqueue_enqueue(struct arbiter_queue *queue); /* does nothing unless it is contending */

/* Puts the changed queues back on the run queue, and wakes or sleeps them in their shares. */
void runqueue_requeue_changed(struct arbiter *arbiter);
void runqueue_leave_share(struct arbiter_queue *queue);

/* Call this before changing anything that decides how the queue's tenant competes. */
void runqueue_forget_share(struct arbiter_queue *queue);
void runqueue_charge(struct arbiter_job *job, int64_t used_ns);

/* budget.c: reservations and caps. budget_update() returns when it must next be called. */

int64_t budget_update(struct arbiter_queue *queue, bool woke, int64_t now);
int64_t budget_left(const struct arbiter_queue *queue);
/*
 * Like budget_left(), but a fresh period always allows one launch, so that a queue with a small
 * budget still advances.
 */
int64_t budget_spendable(const struct arbiter_queue *queue);
/* Whether a job released now would run on the queue's budget. */
bool budget_is_available(const struct arbiter_queue *queue, int64_t now);
void budget_update_caps(struct arbiter_queue *queue, int64_t now);
int64_t budget_capped_until(const struct arbiter_queue *queue);

/* periodic.c: clearing the way */

/* Call this when the queue's terms, state or list of jobs have changed. */
void periodic_refile(struct arbiter_queue *queue);
void periodic_note_release(struct arbiter_queue *queue, int64_t release_ns);
int64_t periodic_update(struct arbiter_queue *queue, bool slept, int64_t now);
struct gap periodic_gap(struct arbiter_job *job, int64_t now);

/* The number of periodic queues for which the job must clear the way. */
unsigned periodic_count_expected(const struct arbiter_job *job);

/* Tells a context at the top when to preload for its next periodic job. */
void periodic_update_preload(struct arbiter_context *context);

/* timeslices.c: each context's time slice */

void timeslices_init(struct arbiter *arbiter);
void timeslices_invalidate(struct arbiter *arbiter);
void timeslices_update(struct arbiter *arbiter, int64_t now);
void timeslices_reconfigure(struct arbiter_context *context, struct context_settings wanted);
bool timeslices_enabled(const struct arbiter *arbiter);

/*
 * Whether the context has a short slice or is about to get it. Only one such context may have work
 * in flight at a time.
 */
bool timeslices_is_short(const struct arbiter_context *context);

static inline bool both_have_short_slices(const struct arbiter_queue *a,
                                          const struct arbiter_queue *b)
{
    return a->context != b->context && timeslices_is_short(a->context) &&
           timeslices_is_short(b->context);
}

/*
 * The GPU goes idle briefly whenever one reservation gives way to another. A preempted context with
 * work in flight would then get a turn, at the reservations' expense. So beside several
 * reservations, a preemptible context is paced tightly and allowed to drain, and only a launch that
 * outlasts max_blocking is preempted.
 */
static inline bool has_several_reservations(const struct arbiter *arbiter)
{
    return arbiter->reservations.next != arbiter->reservations.prev;
}

/* preemption.c: what is measured about contexts */

/* Each decision begins with the first of these, and ends with the second. */
void preemption_count_elapsed(struct arbiter *arbiter, int64_t now);
void preemption_note_grants(struct arbiter *arbiter);

/* Returns the reported use, less the time for which the queue was preempted. */
int64_t preemption_deduct(struct arbiter_queue *queue, const struct usage *usage);

/* Forgets the context's expired measurements. Returns when the next will expire. */
int64_t preemption_expire(struct arbiter_context *context, int64_t now);

void preemption_note_drain(struct arbiter_context *context, int64_t drain_ns, int64_t now);
void preemption_note_launches(const struct arbiter_queue *queue, const struct usage *usage);
void preemption_note_work(struct arbiter_context *context, int64_t now);

/* used_ns is already in job->used_ns. */
void preemption_note_progress(const struct arbiter_job *job, int64_t used_ns);
void preemption_note_end(const struct arbiter_job *job);

/* timeouts.c: the time that counts against a job's timeout */

/* Each decision begins with the first, and ends with the second, which says when one is next due.
 */
void timeouts_count_elapsed(struct arbiter *arbiter, int64_t now);
int64_t timeouts_update(struct arbiter *arbiter, int64_t now);

void timeouts_note_hold(struct arbiter_job *job);
void timeouts_note_usage(struct arbiter_job *job, const struct usage *usage);
void timeouts_note_end(const struct arbiter_job *job);

/* decision.c */

void decision_init(struct arbiter *arbiter);
void decision_make(struct arbiter *arbiter, int64_t now);

/* Whether `job` must be held for as long as `ahead`, which outranks it, wants to run. */
bool decision_blocks(const struct arbiter_job *ahead, const struct arbiter_job *job);
void decision_start_draining(struct arbiter_job *job, int64_t now);

/* blocking.c: waits behind launches that are in flight */

void blocking_note_grant(struct arbiter_job *job, int64_t now);
/* ended_ns is when the held job's last launch ended, or 0 if it had none in flight. */
void blocking_note_drained(const struct arbiter_job *held, int64_t ended_ns);
void blocking_add_to_hold(struct arbiter_job *job); /* when the job has ended */

/* invariants.c */

void invariants_check(const struct arbiter *arbiter);

/* A job's precedence is its priority, or above all priorities while it runs on a budget. */

enum {
    RESERVED_PRECEDENCE = PRIORITY_MAX + 1,
    NO_PRECEDENCE = PRIORITY_MIN - 1,
};

static inline int32_t precedence_of(const struct arbiter_job *job)
{
    return job->queue->on_budget ? RESERVED_PRECEDENCE : priority_in_turn(job);
}

/* grants.c: what a grant says */

void grants_count_priority(struct arbiter *arbiter, int32_t max_priority, int change);
struct grant grants_compute(struct arbiter_job *job, int64_t now);
