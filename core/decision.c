/*
 * One decision: take ready jobs in order of rank, and grant each that no job ahead of it is in the
 * way of. A held job stays in the way of lower ones, so narrow jobs cannot starve a wide one.
 */
#include "core/arbiter_internal.h"

enum {
    /* Bounds a decision's cost. Only many queues on part of the device ever reach it. */
    LOOKAHEAD = 256
};

void count_ceiling(struct arbiter *arbiter, int32_t ceiling, int change)
{
    unsigned top_level = arbiter->settings.priority_levels - 1, below = 0;

    arbiter->queues_at[ceiling - PRIORITY_MIN] += (uint32_t)change;
    arbiter->top_priority = PRIORITY_MIN;
    for (int i = 0; i < PRIORITY_COUNT; i++) {
        arbiter->level_at[i] = (uint8_t)MIN(below, top_level ? top_level - 1 : 0);
        if (arbiter->queues_at[i]) {
            arbiter->top_priority = i + PRIORITY_MIN;
            below++;
        }
    }
    arbiter->undecided = true;
}

/* There are few levels. The top one is for the top priority alone; the rest fill from below. */
unsigned arbiter_level(const struct arbiter *arbiter, int32_t priority)
{
    if (arbiter->settings.policy != POLICY_ARBITER)
        return 0;
    if (priority >= arbiter->top_priority)
        return arbiter->settings.priority_levels - 1;
    return arbiter->level_at[priority - PRIORITY_MIN];
}

static bool is_contested(const struct arbiter *arbiter, const struct arbiter_job *job)
{
    const struct arbiter_queue *queue = job->queue;
    int32_t top = arbiter->top_priority;
    bool alone_at_top =
        !queue->closed && queue->ceiling == top && arbiter->queues_at[top - PRIORITY_MIN] == 1;

    return !alone_at_top || job->rank.priority < top || queue->out_of_order;
}

static struct grant grant_for(const struct arbiter *arbiter, const struct arbiter_job *job)
{
    struct grant grant = {
        .go = true,
        .level = arbiter_level(arbiter, job->rank.priority),
        .allowance_ns = NEVER,
        .rank = job->rank,
    };

    if (arbiter->settings.policy == POLICY_ARBITER) {
        grant.contested = is_contested(arbiter, job);
        grant.allowance_ns = grant.contested ? CONTESTED_ALLOWANCE_NS : UNCONTESTED_ALLOWANCE_NS;
    }
    return grant;
}

static bool same_grant(const struct grant *a, const struct grant *b)
{
    return a->go == b->go && a->contested == b->contested && a->level == b->level &&
           a->allowance_ns == b->allowance_ns && rank_compare(a->rank, b->rank) == 0;
}

static bool is_in_the_way(const struct arbiter_settings *settings, const struct arbiter_job *ahead,
                          const struct arbiter_job *job)
{
    if (ahead->queue == job->queue) {
        /* Its runner keeps a queue's granted jobs in order, or overlaps equals. */
        if (ahead->chosen &&
            (!job->queue->out_of_order || ahead->rank.priority == job->rank.priority))
            return false;
    } else if (settings->policy == POLICY_FIFO ||
               (ahead->queue->context != job->queue->context && !settings->contexts_overlap)) {
        return true;
    }
    return cu_set_intersects(&ahead->cus, &job->cus);
}

static const struct arbiter_job *find_obstacle(const struct arbiter *arbiter, struct list *ahead,
                                               const struct arbiter_job *job)
{
    if (arbiter->settings.policy == POLICY_OFF)
        return NULL;
    list_for_each (other, ahead, struct arbiter_job, in_considered)
        if (is_in_the_way(&arbiter->settings, other, job))
            return other;
    return NULL;
}

/* Moves the best ready jobs to the list, in order, and marks those to grant. */
static void consider_jobs(struct arbiter *arbiter, struct list *considered)
{
    size_t left = arbiter->settings.policy == POLICY_OFF ? SIZE_MAX : LOOKAHEAD;
    struct arbiter_job *job;

    while (left-- && (job = best_ready_job(arbiter))) {
        const struct arbiter_job *obstacle = find_obstacle(arbiter, considered, job);
        struct arbiter_queue *queue = job->queue;

        job->chosen = !obstacle;
        job->leading = job->chosen && queue->chosen++ == 0;
        remove_ready(job);
        list_append(considered, &job->in_considered);
        if (obstacle && queue->considered == 0)
            queue->held_by = obstacle->queue->id;
        if (++queue->considered == QUEUE_WINDOW || (obstacle && !queue->out_of_order))
            set_contending(queue, false);
        if (obstacle && job->whole_device)
            break;
    }
}

static void give_grant(struct arbiter *arbiter, struct arbiter_job *job, int64_t now)
{
    struct grant grant = grant_for(arbiter, job);

    if (!job->grant.go) {
        job->queue->granted++;
        job->handed = true;
        job->grant_ns = job->grant_ns ? job->grant_ns : now;
        note_change(job->queue);
    }
    list_move_to_end(&arbiter->granted, &job->in_granted);
    if (!same_grant(&grant, &job->grant)) {
        job->grant = grant;
        post_action(job, ACTION_GRANT);
    }
}

/* Holds go out first, so that a runner never has two rivals granted at once. */
static void apply_choices(struct arbiter *arbiter, struct list *considered, int64_t now)
{
    list_for_each_safe (loser, &arbiter->granted, struct arbiter_job, in_granted) {
        if (!loser->chosen) {
            withdraw_grant(loser);
            post_action(loser, ACTION_GRANT);
        }
    }
    list_for_each (winner, considered, struct arbiter_job, in_considered)
        if (winner->chosen)
            give_grant(arbiter, winner, now);
}

/* Worst first: each then becomes its heap's root, and the next decision finds them in a row. */
static void put_back(struct list *considered)
{
    struct arbiter_job *job;

    while ((job = list_last(considered, struct arbiter_job, in_considered))) {
        list_remove(&job->in_considered);
        job->chosen = false;
        job->queue->considered = job->queue->chosen = 0;
        add_ready(job);
    }
}

int64_t held_so_far(const struct arbiter_queue *queue, int64_t now)
{
    return queue->held_total_ns + (queue->held ? now - queue->held_since_ns : 0);
}

/* A queue that the decision did not reach is held by the best job of all. */
static void account_holds(struct arbiter *arbiter, int64_t now)
{
    const struct arbiter_job *best = list_first(&arbiter->granted, struct arbiter_job, in_granted);
    struct arbiter_queue *queue;

    while ((queue = list_pop(&arbiter->changed, struct arbiter_queue, in_changed))) {
        queue->held_total_ns = held_so_far(queue, now);
        queue->held_since_ns = now;
        queue->held =
            (queue->considered || queue->ready.root) && !queue->granted && !queue->suspended;
        if (queue->held && !queue->considered && best)
            queue->held_by = best->queue->id;
    }
}

static void charge_timeouts(struct arbiter *arbiter, int64_t now)
{
    list_for_each (job, &arbiter->granted, struct arbiter_job, in_granted) {
        if (!job->leading || job->timeout_left_ns == NEVER)
            continue;
        job->timeout_left_ns -= now - arbiter->decided_ns;
        if (job->timeout_left_ns <= 0) {
            job->timeout_left_ns = NEVER;
            post_action(job, ACTION_OVERDUE);
        }
    }
}

static int64_t next_wake(struct arbiter *arbiter, int64_t now)
{
    const struct arbiter_job *expiring =
        heap_first(&arbiter->expiring, struct arbiter_job, in_expiring);
    int64_t wake = expiring ? expiring->own_rank.deadline_ns : NEVER;

    list_for_each (job, &arbiter->granted, struct arbiter_job, in_granted)
        if (job->leading)
            wake = MIN(wake, time_after(now, job->timeout_left_ns));
    return wake;
}

void decide(struct arbiter *arbiter, int64_t now)
{
    struct list considered;

    list_init(&considered);
    charge_timeouts(arbiter, now);
    consider_jobs(arbiter, &considered);
    apply_choices(arbiter, &considered, now);
    account_holds(arbiter, now);
    put_back(&considered);
    arbiter->wake_ns = next_wake(arbiter, now);
    arbiter->decided_ns = now;
    arbiter->undecided = false;
}
