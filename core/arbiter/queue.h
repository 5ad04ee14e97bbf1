/* The part of arbiter.h for queues. */
#pragma once

#include "core/arbiter/context.h"
#include "core/arbiter/tenant.h"
#include "core/grant.h"

/* The order of the queues that run on a budget. */
struct budget_turn {
    int64_t due_ns; /* the end of the reservation's window */

    /* These order the queues that share a group's reservation, and are 0 for other queues. */
    int32_t priority;
    int64_t served_ns; /* when the queue last ran on the budget, before this window */
};

struct expectation {
    int64_t release_ns; /* of a periodic queue's next job; 0 while none is expected */
    unsigned missed_releases;
};

/* A walk through a queue's jobs, oldest first, that may be spread over many decisions. */
struct sweep {
    struct arbiter_job *next; /* NULL while there is no sweep */
    uint64_t through_id, cancel_through_id;
    bool cancels, applies_terms;
};

/*
 * The jobs of an in-order queue that are too far back to need their inherited rank; see ranking.c.
 */
struct backlog {
    struct arbiter_job *first; /* NULL while it is empty */
    struct heap by_rank;
    size_t ahead;               /* the number of the queue's jobs that are not in it */
    uint64_t leaves_through_id; /* the jobs up to this id must leave it */
};

struct arbiter_queue {
    uint64_t id;
    struct arbiter_context *context;
    const char *name;
    struct arbiter_tenant *tenant;
    struct arbiter_group *group; /* an open group of the same tenant, or NULL */

    /* Its jobs never start while a started job of another such queue is draining. */
    bool takes_turns;

    /* The client runs the jobs in its own context, which cannot be moved to other CUs. */
    bool own_context;

    /* Its client has gone, so its cancelled jobs count as failed for other clients' jobs. */
    bool abandoned;

    /* The caller may read these. */
    struct contract contract;
    struct cu_set cus; /* as placed; see arbiter_cus() */
    struct list jobs;  /* in order of release */
    bool paused;
    int64_t used_ns;
    int64_t longest_launch_ns;
    uint64_t overruns; /* periods in which its budget ran out with work left */

    struct arbiter *arbiter;
    struct arbiter_group *class_group;
    struct list in_class_group;
    struct list in_tenant, in_group, in_context, in_changed, in_reservations, in_periodic;
    struct heap ready;               /* of an in-order queue, only the jobs within its window */
    struct arbiter_job *window_last; /* the last of those jobs, or NULL */
    unsigned window_count;
    unsigned extra_window; /* widens the window of a program that keeps many leases open */
    struct backlog backlog;
    uint64_t unrecalled;   /* the number of its jobs that have neither ended nor been recalled */
    int32_t base_priority; /* the policy's priority for a job that has no terms of its own */
    int32_t max_priority;  /* the highest priority that the policy has given to any of its jobs */
    bool suspended, closed, stalled;
    unsigned granted;
    unsigned considered, chosen; /* counts of its jobs in the current decision */

    bool contending;           /* it has ready jobs and may run them */
    struct share *share;       /* its tenant's share at the priority where it last competed */
    bool awake;                /* it is competing in that share */
    struct fair_member member; /* member.node links the queue into the heap listed_in */
    bool delays_a_peer;        /* its latest grant kept a job of equal priority waiting */
    struct heap *listed_in;
    struct share *listed_under;

    struct reservation own_reservation;
    struct reservation *reservation; /* its own or its group's; see is_reserved() */
    bool on_budget;                  /* budget is left, so the queue outranks all priorities */
    struct budget_turn turn;
    int64_t served_ns;    /* when it last ran on a budget */
    int64_t unblocked_ns; /* when the last launch that blocked its reservation ended */
    struct expectation expected;
    struct tree_node in_expected, in_awaited, in_preloaded;
    uint64_t served_in_gap;
    struct debt debt;
    int64_t burst_withheld_until_ns;
    struct heap_node in_alarms;
    int64_t alarm_ns;

    struct minimum own_minimum;
    struct minimum *class_minimum;
    struct minimum_member minimums[MINIMUM_OWNERS];
    unsigned minimum_count; /* of those that it is a member of now */
    uint64_t last_turn;
    bool granted_in_turn;  /* its latest grant was for a minimum's turn */
    int64_t precounted_ns; /* so much of the use that it reports next is not counted again */

    unsigned waits;       /* how many times its program waits for the GPU in each job; 0: unknown */
    int64_t preempted_ns; /* time spent preempted that has yet to be deducted from its use */
    int64_t preempted_as_of_ns; /* the instant up to which preempted_ns has been counted */

    /* Deferred work. */
    struct list in_unsettled;
    struct sweep sweep;
    struct list stale;  /* jobs whose ranks must be worked out again */
    struct list ending; /* jobs whose ACTION_END waits until their dependants have been told */

    bool held; /* it has ready jobs, and none is granted */
    int64_t held_since_ns;
    int64_t held_total_ns;
    uint64_t held_by;
    int64_t shortest_run_ns; /* of its jobs that met no launch after their start; 0: none yet */
};

/*
 * The first function admits a new queue. The second changes an open queue's contract, which its
 * pending jobs then follow. Both refuse terms that are out of range or cannot be honoured, and then
 * change nothing. On success, *why holds a warning or empty text. The caller checks permissions.
 */
int arbiter_open_queue(struct arbiter *arbiter, struct arbiter_queue *queue,
                       const struct contract *contract, struct reason *why);
int arbiter_amend_queue(struct arbiter_queue *queue, const struct contract *contract,
                        struct reason *why);

/* Cancels the queue's jobs and frees what the queue had reserved. */
void arbiter_close_queue(struct arbiter_queue *queue);

/* After it is closed and its last ACTION_END is taken. */
void arbiter_remove_queue(struct arbiter_queue *queue);

/*
 * A queue is suspended while its worker is not ready or its program sends no heartbeats. It is
 * paused on an operator's request. In both states it is granted nothing and holds no other queue.
 */
void arbiter_suspend(struct arbiter_queue *queue, bool suspended);
void arbiter_pause(struct arbiter_queue *queue, bool paused);

/*
 * A stalled queue's runner does not answer, or waits for its memory. The queue is still granted,
 * but it holds no queue in another context.
 */
void arbiter_stall(struct arbiter_queue *queue, bool stalled);

/*
 * Records how many times the queue's program waits for the GPU in each job. A language model may
 * wait once for every token.
 */
void arbiter_note_waits(struct arbiter_queue *queue, unsigned waits);

bool arbiter_has_other_reservation(const struct arbiter_queue *queue); /* on the queue's device */

/* Whether the queue has a granted job, or its oldest job may still be draining. */
bool arbiter_occupies(const struct arbiter_queue *queue);

/*
 * The grant on which a job with the queue's own terms may start without asking. The result is valid
 * until the next decision.
 */
struct grant arbiter_pregrant(struct arbiter_queue *queue, int64_t now);

/* The stream priority and the CUs that the queue's jobs get, given the queues that are now open. */
unsigned arbiter_level(const struct arbiter_queue *queue);
struct cu_set arbiter_cus(const struct arbiter_queue *queue);

/*
 * The total time for which the queue has had ready jobs and no grant. queue->held_by names the
 * queue that held it last.
 */
int64_t arbiter_held_ns(const struct arbiter_queue *queue, int64_t now);

/* The instant until which the queue's debts keep it from running; in the past if they do not. */
int64_t arbiter_capped_until(const struct arbiter_queue *queue);

/* Until that instant the queue may not run ahead of its caps. It can still use them in full. */
void arbiter_withhold_burst(struct arbiter_queue *queue, int64_t until_ns);

/* Why a queue with ready jobs is granted none, whatever its rivals do. */
enum stop {
    STOP_NONE,
    STOP_SUSPENDED,
    STOP_PAUSED,
    STOP_CAPPED,
};
enum stop arbiter_stop(const struct arbiter_queue *queue, int64_t now);
