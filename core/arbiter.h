/*
 * Decides which jobs may run on one device. It is pure: events go in, actions come out, and it
 * reads no clock, does no I/O and allocates nothing.
 *
 * Jobs rank by priority, then deadline, then id, and inherit the rank of any job that waits for
 * them. A job is granted unless one that outranks it wants the same CUs. Every released job comes
 * out in exactly one ACTION_END, after which the arbiter has forgotten it.
 *
 * Jobs may come after jobs on other devices, so an event for one arbiter can leave work for
 * another.
 */
#pragma once

#include "base/heap.h"
#include "base/list.h"
#include "core/cu_set.h"
#include "core/grant.h"

enum {
    PRIORITY_COUNT = PRIORITY_MAX - PRIORITY_MIN + 1,

    /* Jobs of one queue granted at once, so that the device never waits for the next decision. */
    QUEUE_WINDOW = 8,
};

enum policy {
    POLICY_ARBITER,
    POLICY_FIFO, /* whole jobs, in order of release */
    POLICY_OFF,  /* holds nothing */
};

struct arbiter_settings {
    enum policy policy;
    unsigned cu_count;
    unsigned priority_levels;
    bool contexts_overlap;
};

/* The caller fills the first members of these structs, and leaves the rest zero and alone. */

struct arbiter_queue {
    uint64_t id;
    uint64_t context; /* which runner's */
    int32_t priority;
    bool out_of_order;
    bool skip_late;
    int64_t timeout_ns;

    struct arbiter *arbiter;
    struct list jobs; /* in order of release */
    struct heap ready;
    struct heap_node in_contenders;
    struct list in_changed;
    int32_t ceiling; /* the highest priority that it has used */
    bool suspended, closed;
    unsigned granted;
    unsigned considered, chosen; /* in this decision */

    bool held; /* it has ready jobs, and none is granted */
    int64_t held_since_ns;
    int64_t held_total_ns;
    uint64_t held_by;
};

struct arbiter_edge {
    struct arbiter_job *prerequisite; /* NULL once it has ended */

    struct arbiter_job *dependant;
    struct heap_node in_dependants;
};

struct arbiter_job {
    uint64_t id;
    uint64_t label; /* what its dependants know it by */
    struct arbiter_queue *queue;
    struct rank own_rank;
    struct cu_set cus;
    struct arbiter_edge *after;
    size_t after_count;

    /* The caller may read these. */
    struct grant grant;
    int64_t grant_ns; /* of the first grant */
    bool handed;      /* a runner has it */
    bool started;
    enum outcome recall; /* why its runner should give it up */
    enum outcome outcome;
    uint64_t culprit; /* the label of the prerequisite that it ended for */
    int64_t held_ns;
    uint64_t held_by; /* a queue's id */

    struct rank rank;
    struct heap dependants; /* edges, by the dependant's rank */
    struct list in_queue, in_granted, in_actions, in_stale, in_considered;
    struct heap_node in_ready, in_expiring;
    size_t unmet;      /* prerequisites */
    unsigned pending;  /* a bit for each action not yet taken out */
    bool whole_device; /* its CUs are all of them */
    bool chosen;       /* in this decision */
    bool leading;      /* the first granted job of its queue, whose timeout runs */
    int64_t timeout_left_ns;
};

struct arbiter {
    struct arbiter_settings settings;
    struct heap contenders; /* queues with a ready job */
    struct heap expiring;   /* jobs to skip unless they start in time */
    struct list granted;
    struct list changed; /* queues that may have begun or ceased to be held */
    struct list actions;
    uint32_t queues_at[PRIORITY_COUNT]; /* by ceiling */
    uint8_t level_at[PRIORITY_COUNT];
    int32_t top_priority;
    bool undecided;
    int64_t decided_ns;
    int64_t wake_ns;
};

enum action {
    ACTION_END,     /* job->outcome is final */
    ACTION_OVERDUE, /* it has used up its timeout: its runner must be stopped */
    ACTION_GRANT,   /* job->grant is new; the first one hands the job to its runner */
    ACTION_RECALL,  /* job->recall is new */
};

void arbiter_init(struct arbiter *arbiter, const struct arbiter_settings *settings);

void arbiter_add_queue(struct arbiter *arbiter, struct arbiter_queue *queue);

/* Cancels its jobs. It gets no more, so it is no longer anybody's rival. */
void arbiter_close_queue(struct arbiter_queue *queue);
void arbiter_remove_queue(struct arbiter_queue *queue); /* closed, and its jobs all out */

/* A suspended queue is granted nothing and holds nobody. */
void arbiter_suspend(struct arbiter_queue *queue, bool suspended);

/* Ids rise from one release to the next. Prerequisites are jobs not yet out in ACTION_END. */
void arbiter_release(struct arbiter_job *job, int64_t now);

/* Ends a job that no runner has; otherwise recalls it. */
void arbiter_cancel(struct arbiter_job *job);

/* What runners say. A job is taken back, unstarted, from a runner that has gone. */
void arbiter_started(struct arbiter_job *job);
void arbiter_finish(struct arbiter_job *job, enum outcome outcome);
void arbiter_take_back(struct arbiter_job *job);

/* The next job to act on, or NULL. Then nothing changes until an event or arbiter->wake_ns. */
struct arbiter_job *arbiter_next(struct arbiter *arbiter, int64_t now, enum action *action);

/* The stream priority that work of this priority gets among the queues now open. */
unsigned arbiter_level(const struct arbiter *arbiter, int32_t priority);
