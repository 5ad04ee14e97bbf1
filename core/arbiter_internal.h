/* Shared by the arbiter's parts. */
#pragma once

#include "core/arbiter.h"

static inline bool holds_nothing(const struct arbiter *arbiter)
{
    return arbiter->settings.policy == POLICY_OFF || arbiter->settings.policy == POLICY_OBSERVE;
}

static inline bool arbitrates(const struct arbiter *arbiter)
{
    return arbiter->settings.policy == POLICY_ARBITER;
}

static inline bool may_hold(const struct arbiter_queue *queue, const struct arbiter_queue *other)
{
    return !queue->suspended && (!queue->stalled || queue->context == other->context);
}

/* arbiter.c: a job's life */

void post_action(struct arbiter_job *job, enum action action);
void withdraw_grant(struct arbiter_job *job);
void watch_deadline(struct arbiter_job *job);

/* Call before changing what a queue is ordered by. It is out of line until the next decision. */
void note_change(struct arbiter_queue *queue);

/* admission.c: a queue's contract */

void raise_ceiling(struct arbiter_queue *queue, int32_t priority);

/* partition.c: whose CUs are whose */

int place_queue(const struct arbiter *arbiter, const struct arbiter_queue *queue,
                const struct contract *contract, struct cu_set *cus, struct reason *why);
void hold_cus(struct arbiter_queue *queue);
void release_cus(struct arbiter_queue *queue);

/* Brings job->fitted up to date. */
void fit_job(struct arbiter_job *job);

/* Whether the device cannot run these two queues' work at once, on these CUs. */
bool are_rivals(const struct arbiter_queue *a, const struct cu_set *a_cus,
                const struct arbiter_queue *b, const struct cu_set *b_cus);

/* ranking.c: the order of a queue's jobs */

void ranking_init_queue(struct arbiter_queue *queue);
int32_t own_priority(const struct arbiter_job *job);
void rank_anew(struct arbiter_queue *queue);

/* Its neighbours in an in-order queue; NULL in an out-of-order one. */
struct arbiter_job *job_before(struct arbiter_job *job);
struct arbiter_job *job_behind(struct arbiter_job *job);

/* A job joins its queue and its prerequisites, lending them its rank; or leaves, taking it back. */
void link_job(struct arbiter_job *job);
void unlink_job(struct arbiter_job *job);

static inline struct arbiter_job *best_job(const struct arbiter_queue *queue)
{
    return heap_first(&queue->ready, struct arbiter_job, in_ready);
}

/* lineup.c: the order of queues */

void lineup_init(struct arbiter *arbiter);
struct arbiter_queue *first_in_line(const struct arbiter *arbiter);
void leave_line(struct arbiter_queue *queue);
void join_line(struct arbiter_queue *queue); /* if it is contending */

/* Puts the changed queues back, as they wake, sleep or stay. */
void line_up_changed(struct arbiter *arbiter);
void leave_share(struct arbiter_queue *queue);
void charge_shares(struct arbiter_job *job, int64_t used_ns);

/* budget.c: reservations and caps. Each update returns when it is next due. */

int64_t update_reservation(struct arbiter_queue *queue, bool woke, int64_t now);
int64_t budget_left(const struct arbiter_queue *queue);
/* The same, but a period is always good for one launch, so that a small budget advances. */
int64_t spendable(const struct arbiter_queue *queue);
/* After a change of budget, the same part of it is spent. */
void rescale_reservation(struct arbiter_queue *queue, int64_t old_budget_ns);
/* Whether a job released now would run on the queue's budget. */
bool has_budget_ready(const struct arbiter_queue *queue, int64_t now);
void follow_caps(struct arbiter_queue *queue, int64_t now);
int64_t capped_until(const struct arbiter_queue *queue);

/* periodic.c: clearing the way */

void expect_next(struct arbiter_queue *queue, int64_t release_ns);
int64_t update_expectation(struct arbiter_queue *queue, bool slept, int64_t now);
struct gap gap_for(struct arbiter_job *job, int64_t now);

/* The queues whose releases the job's gap takes into account. */
unsigned count_expected(const struct arbiter_job *job);

/* decision.c */

void decision_init(struct arbiter *arbiter);
void decide(struct arbiter *arbiter, int64_t now);
void start_draining(struct arbiter_job *job, int64_t now);

/* standing.c: starting unasked */

enum {
    RESERVED_PRECEDENCE = PRIORITY_MAX + 1,
    NO_PRECEDENCE = PRIORITY_MIN - 1,
};

/* Its priority, or above them all while it runs on a budget. */
int32_t precedence_of(const struct arbiter_job *job);

/* terms.c: what a grant says */

void count_ceiling(struct arbiter *arbiter, int32_t ceiling, int change);
struct grant grant_for(struct arbiter_job *job, int64_t now);
