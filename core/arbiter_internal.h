/* Shared by the arbiter's parts: events (arbiter.c), order (ranking.c) and grants (decision.c). */
#pragma once

#include "core/arbiter.h"

void post_action(struct arbiter_job *job, enum action action);
void withdraw_grant(struct arbiter_job *job);

/* Its jobs or grants changed, so the last decision no longer stands. */
void note_change(struct arbiter_queue *queue);

void ranking_init(struct arbiter *arbiter);
void ranking_init_queue(struct arbiter_queue *queue);

/* The ready job that outranks all others among the contending queues, or NULL. */
struct arbiter_job *best_ready_job(const struct arbiter *arbiter);
void add_ready(struct arbiter_job *job);
void remove_ready(struct arbiter_job *job);
void set_contending(struct arbiter_queue *queue, bool contending);

/* Its neighbours in an in-order queue; NULL in an out-of-order one. */
struct arbiter_job *job_before(struct arbiter_job *job);
struct arbiter_job *job_behind(struct arbiter_job *job);

/* A job joins its queue and its prerequisites, lending them its rank; or leaves, taking it back. */
void link_job(struct arbiter_job *job);
void unlink_job(struct arbiter_job *job);

void count_ceiling(struct arbiter *arbiter, int32_t ceiling, int change);
void decide(struct arbiter *arbiter, int64_t now);
int64_t held_so_far(const struct arbiter_queue *queue, int64_t now);
