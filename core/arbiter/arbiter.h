/*
 * The arbiter decides which jobs may run on one device. It is pure: events go in, actions come out,
 * and it reads no clock, does no I/O and allocates nothing.
 *
 * The policy (core/policy) gives each job a rank, and a job inherits the rank of any job that waits
 * for it. A job is granted unless a job that outranks it wants the same CUs; then it is held. A job
 * that loses its grant drains: its runner starts no more launches, and those in flight run to their
 * end. Every released job gets exactly one ACTION_END, after which the arbiter has forgotten it.
 *
 * A job may depend on jobs on other devices, so an event for one arbiter can leave work for
 * another.
 */
#pragma once

#include "base/heap.h"
#include "base/list.h"
#include "core/arbiter/context.h"
#include "core/arbiter/fair.h"
#include "core/arbiter/minimum.h"
#include "core/contract.h"
#include "core/grant.h"
#include "core/placement.h"
#include "core/policy/policy.h"

#define DEFAULT_MAX_BLOCKING_NS MSEC

/* How long a job waits for a held job to drain before it starts all the same. */
#define HANDOVER_TIMEOUT_NS (100 * MSEC)

enum {
    PRIORITY_COUNT = PRIORITY_MAX - PRIORITY_MIN + 1,

    /*
     * So many jobs of one queue are granted at once, so that the device never waits for a decision.
     */
    QUEUE_WINDOW = 8,
    WIDEST_WINDOW = 64,
    GAPS_KEPT = 8,
};

struct arbiter_settings {
    const struct policy *policy; /* NULL for the default */
    struct cu_layout cus;
    unsigned priority_levels;
    bool contexts_overlap;
    bool contexts_block; /* a kernel can keep another context's kernels off its CUs until it ends */
    bool has_time_slices;    /* the device's contexts may be able to set their slices */
    int64_t max_blocking_ns; /* the longest launch that admission allows for */

    /*
     * The most work that one event or one instant may take, or 0 for no limit; see deferred.c. A
     * unit is about one operation on a heap.
     */
    unsigned work_limit;
};

/*
 * The queues of one tenant, or of one group, whose best jobs have the same priority. A tenant's
 * share competes with other tenants' shares, and a group's share competes within its tenant's. A
 * user's share stands for the shares of several tenants.
 */
struct share {
    struct fair_member member;
    struct heap
        by_deadline; /* unused in a group, because deadlines order all of a tenant's queues */
    struct fair_set by_weight;
    unsigned awake; /* the number of queues, or of a user's tenants, that `member` competes for */

    /* Of a tenant's shares that `member` competes for, the highest that has queues listed. */
    const struct share *front;
};

/* A bit for each priority. */
struct priority_set {
    uint64_t words[4];
};

/* The budget of a queue or of a group. */
struct reservation {
    const struct contract *terms;
    const struct arbiter_tenant *tenant;
    const struct arbiter_group *group; /* the group whose cap applies, or NULL */
    struct list in_admitted;

    /* The current period. */
    bool begun;
    int64_t began_ns;
    int64_t used_ns;
};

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

/* Use under a cap. At `cap` percent of the device, the use so far is paid off at paid_until_ns. */
struct debt {
    uint32_t cap;
    int64_t paid_until_ns;
};

/*
 * A tenant's debt and virtual times on a device. The caller keeps them while the tenant is
 * disconnected, so that reconnecting gains the tenant nothing. A zeroed struct means no usage.
 */
struct saved_usage {
    struct debt debt;
    uint64_t virtual_ns[PRIORITY_COUNT];
};

/* In the structs below, the caller fills in the first group of members and zeroes the rest. */

/*
 * A user is some tenants on one device that have one weight among the other tenants. Their own
 * weights divide the user's share.
 */
struct arbiter_user {
    uint32_t weight; /* the caller may change this at any time */

    struct share shares[PRIORITY_COUNT];
};

/* How a tenant competes with other tenants. A zeroed struct is the default. */
struct tenant_standing {
    struct arbiter_user *user; /* or NULL */

    /* Its priorities order only its own jobs, and to other tenants they all have `priority`. */
    bool has_own_priorities;
    int32_t priority;
};

/* One for each tenant on each device. */
struct arbiter_tenant {
    uint32_t weight;
    uint32_t cap;

    struct tenant_standing standing;
    struct priority_set listed; /* its shares that have queues listed, if it has own priorities */
    uint32_t min;               /* as asked for; minimum.percent is what is in force */
    bool min_is_set_aside;
    struct minimum minimum;
    uint64_t last_turn; /* the number of the last turn that a minimum gave to one of its queues */
    int64_t used_ns;    /* the caller may read this */
    struct list queues;
    struct debt debt;
    struct list sharing_cap; /* a ring of the tenants whose use all counts against their caps */
    struct share shares[PRIORITY_COUNT];
};

/*
 * A group is some of a tenant's queues on one device, which together have one cap, one weight, one
 * minimum and one reservation. A member's own cap applies as well, and its own weight divides the
 * group's share. A member runs on the group's reservation unless it has its own budget or allows
 * overlap.
 *
 * A queue can also have a class group; see arbiter_set_class_group().
 */
struct arbiter_group {
    const char *name;

    /* The caller may read these. */
    struct arbiter *arbiter; /* NULL while the group is closed */
    struct contract contract;
    int64_t used_ns;

    struct arbiter_tenant *tenant;
    struct list queues, class_queues;
    struct debt debt;
    struct reservation reservation;
    struct minimum minimum;
    uint64_t last_turn;
    struct list in_arbiter;
    struct cu_set cus; /* empty unless arbiter_keep_cus() was called */
    bool exclusive;
    struct share shares[PRIORITY_COUNT];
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

/* How long a job has waited, while it was granted, behind the launches of held jobs. */
struct blocking {
    int64_t ns;
    int64_t since_ns; /* the instant from which a further wait counts */
    uint64_t by;      /* the id of the queue whose launch that was */
    bool in_flight;   /* that launch has not ended yet */
};

struct arbiter_edge {
    struct arbiter_job *prerequisite; /* NULL once the prerequisite has ended */
    uint64_t alias; /* stands for the label of a prerequisite of another client; otherwise 0 */

    struct arbiter_job *dependant;
    struct heap_node in_dependants;
};

/* See timeouts.c. */
struct job_timeout {
    int64_t counted_ns;
    int64_t launch_age_ns; /* the part of that time since one of the job's launches last ended */
    double rate;           /* the fraction of the time since the last decision that counts */
    bool was_overtaken;    /* a later job of its context has ended, while its launch has not */
};

struct arbiter_job {
    uint64_t id;
    uint64_t label; /* identifies the job in its dependants' `failed_prerequisite` */
    struct arbiter_queue *queue;
    int64_t release_ns;
    int64_t deadline_ns; /* an instant, or NEVER */

    /* If has_priority or has_cus is false, the job takes that term from its queue. */
    bool has_priority;
    int32_t priority;
    bool has_cus;
    struct cu_set cus;
    struct arbiter_edge *after;
    size_t after_count;

    /* The job is held and its drain has timed out, so most jobs no longer wait for it. */
    bool drain_expired;
    bool unstoppable; /* once started, the job runs to its end even if it is held */

    /* The caller may read these. */

    /* grant.cus are the CUs last granted, or else those that the job would get. */
    struct grant grant;
    int64_t grant_ns; /* of the first grant */
    bool handed;      /* the job has been handed to a runner */
    bool started;
    enum outcome recall; /* why its runner should give it up */
    enum outcome outcome;
    uint64_t failed_prerequisite; /* the label of the prerequisite whose failure ended the job */
    int64_t used_ns, longest_ns;  /* its total use, and its longest launch */
    int64_t gaps_ns;              /* see arbiter_note_gaps() */
    int64_t held_ns;
    uint64_t held_by; /* the id of the last queue that held it, or whose launch delayed it more */

    int64_t postponed_ns;  /* ranks the job in place of its deadline, if it is later */
    struct rank base_rank; /* from the policy */
    struct rank rank; /* base_rank, or a better rank inherited from a job that waits for this job */
    struct heap dependants; /* edges, by the dependant's rank */
    struct list in_queue, in_granted, in_draining, in_undrained, in_actions, in_stale,
        in_considered;
    struct heap_node in_ready, in_backlog, in_expiring;
    size_t unmet;         /* the number of prerequisites that have not ended */
    unsigned pending;     /* a bit for each action that arbiter_next() has yet to return */
    struct cu_set fitted; /* its CUs, moved off other queues' partitions */
    uint64_t fitted_epoch;
    bool whole_device;
    bool lends_by_edges; /* it has a prerequisite that is not simply ahead of it in its queue */
    bool chosen;         /* the current decision will grant it */
    bool leading;        /* it is its queue's first granted job */
    bool awaits_grant;
    bool overdue;
    struct job_timeout timeout;
    int64_t draining_since_ns;
    bool was_held;       /* false while it is draining only because it started on a pregrant */
    int64_t draining_ns; /* how long it has had the GPU since it last lost a grant */
    struct blocking blocking;
};

/* What processes that gpuarb does not manage are doing on the device. */
struct unmanaged_use {
    bool present, busy;
    unsigned mean_percent;
};

struct arbiter {
    struct arbiter_settings settings;

    /* The caller may read these. */
    int64_t wake_ns;
    uint64_t decisions;

    struct heap reserved;       /* contending queues with budget left */
    struct heap across_tenants; /* contending queues that the policy orders without shares */
    struct fair_set tenants_at[PRIORITY_COUNT];
    struct priority_set occupied; /* the entries of tenants_at that are not empty */
    struct minimums minimums;
    struct list groups;

    struct heap expiring; /* jobs to skip unless they start in time */
    struct heap alarms;   /* queues that must be updated at their alarm_ns */
    struct list granted;
    struct list draining;  /* held jobs that may have launches in flight */
    struct list undrained; /* those jobs, and the held jobs whose drain has timed out */
    struct list changed;   /* queues that have changed since the last decision */
    struct list actions;
    struct list unsettled; /* queues that have deferred work */
    uint64_t work_done;
    int64_t round_ns;     /* the last instant at which deferred work was resumed */
    uint64_t round_until; /* the work_done at which that instant defers dependants and sweeps */
    bool has_resumed;     /* that instant had deferred work */
    bool undecided;
    int64_t decided_ns;
    int64_t timeouts_counted_ns, timeouts_holdoff_ns;
    int32_t best_waiting; /* the precedence of the best job that the last decision held */
    bool holds_paced_job; /* see arbiter_holds_paced_job() */

    uint32_t queues_at[PRIORITY_COUNT]; /* the number of open queues with each max_priority */
    uint32_t overlapping_at[PRIORITY_COUNT];
    uint8_t level_at[PRIORITY_COUNT];
    int32_t top_priority;
    unsigned priorities_in_use;

    struct list reservations; /* the queues that have one */
    struct list admitted;     /* the reservations themselves, by the length of their windows */
    struct list periodic;
    struct tree expected, awaited; /* see periodic.c */
    int64_t gap_opened_ns;
    int64_t gaps_ns[GAPS_KEPT];
    uint64_t gap_count;

    struct cu_set all_cus;
    struct cu_demand cu_demand;
    struct cu_set partitioned; /* the CUs of all exclusive queues */
    uint64_t cu_epoch;

    struct list contexts;
    const struct arbiter_job *suspect; /* as in a context, where contexts_block is set */
    struct list reconfigured;          /* contexts whose runners have yet to be told */
    unsigned settable_contexts;
    bool preemption_allowed, contexts_are_ranked, top_preempts;
    struct unmanaged_use unmanaged;
    bool slices_are_stale;   /* the time slices must be chosen again */
    bool slices_are_waiting; /* a context gets its short slice once another has drained */
    int64_t slices_due_ns;   /* when the slices are next chosen */
    int64_t slices_holdoff_ns;
    int64_t granted_slice_ns; /* the longest among the granted jobs' contexts */
    bool granted_overlaps;    /* the queue of the job with that slice allows overlap */
};

enum action {
    ACTION_END,     /* job->outcome is final */
    ACTION_OVERDUE, /* the job has used up its timeout, and its runner must be stopped */
    ACTION_GRANT,   /* job->grant is new; the first one hands the job to its runner */
    ACTION_RECALL,  /* job->recall is new */
};

void arbiter_init(struct arbiter *arbiter, const struct arbiter_settings *settings);
void arbiter_init_tenant(struct arbiter_tenant *tenant);
void arbiter_amend_tenant(struct arbiter_tenant *tenant, uint32_t weight, uint32_t cap);

/*
 * From now on the tenant's use also counts against the caps of `other` and of all that share with
 * it, and their use against the tenant's cap. NULL ends the sharing, which must be done before the
 * tenant is freed.
 */
void arbiter_share_cap(struct arbiter_tenant *tenant, struct arbiter_tenant *other);

void arbiter_init_user(struct arbiter_user *user);

/* The tenant may have queues. A user must stay valid for as long as a tenant's standing names it.
 */
void arbiter_set_standing(struct arbiter *arbiter, struct arbiter_tenant *tenant,
                          const struct tenant_standing *standing);

/*
 * Changes the policy while queues and jobs stay as they are. A budget or `exclusive` that the old
 * policy ignored is admitted now, and is dropped from its contract if it does not fit. The observer
 * is called for each group that has lost a term, and then for each open queue with its new warning,
 * which may be empty. Its other pointer is NULL.
 */
typedef void policy_change_observer(struct arbiter_queue *queue, struct arbiter_group *group,
                                    const struct reason *warning);
void arbiter_change_policy(struct arbiter *arbiter, const struct policy *policy,
                           policy_change_observer *observe);

/* Call these only while the tenant has no queues. */
void arbiter_save_usage(const struct arbiter_tenant *tenant, struct saved_usage *saved_usage);
void arbiter_restore_usage(struct arbiter_tenant *tenant, const struct saved_usage *saved_usage);

/*
 * A group takes its cap, weight, minimum and reservation from the contract, and ignores the other
 * terms. The first two functions refuse as those for queues do. A group may close once its queues
 * have been removed. It then gives back its reservation and its CUs, but remembers its past use, so
 * that closing and opening again gains it nothing.
 */
int arbiter_open_group(struct arbiter *arbiter, struct arbiter_group *group,
                       struct arbiter_tenant *tenant, const struct contract *contract,
                       struct reason *why);
int arbiter_amend_group(struct arbiter_group *group, const struct contract *contract,
                        struct reason *why);
void arbiter_close_group(struct arbiter_group *group);

/*
 * Gives an admitted queue a second open group of its tenant, or NULL. That group's cap applies as
 * well, but its weight does not. The queue runs on that group's reservation if neither the queue
 * nor its first group has a budget.
 */
void arbiter_set_class_group(struct arbiter_queue *queue, struct arbiter_group *group);

/*
 * Makes the queue's CUs its group's until the group closes, unless the group has some already.
 * Later placements avoid those CUs, and any member may ask for them by mask, even if they are
 * exclusive.
 */
void arbiter_keep_cus(struct arbiter_queue *queue);

/* Returns the contract without its shared terms, for a queue whose group has those. */
struct contract arbiter_terms_in_group(const struct contract *contract);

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

/*
 * Whether the last decision held a job that has little work in flight. The device will then go idle
 * unless that job is granted again promptly.
 */
bool arbiter_holds_paced_job(const struct arbiter *arbiter);

/* Whether the last decision granted a job that outranks this job, and not merely had its turn. */
bool arbiter_is_outranked(const struct arbiter_job *job);

/* Whether the last decision granted a job of a lower priority than this. */
bool arbiter_runs_lower(const struct arbiter *arbiter, int32_t priority);

/*
 * Turns a job's own CU count or mask (NULL for none) into a set. Refuses and warns as
 * arbiter_open_queue() does.
 */
int arbiter_place_job(const struct arbiter_queue *queue, uint32_t count, const struct cu_set *mask,
                      struct cu_set *cus, struct reason *why);

/*
 * Job ids must rise from one release to the next. A job may be named as a prerequisite only until
 * its ACTION_END has been taken.
 */
void arbiter_release(struct arbiter_job *job, int64_t now);

/* The outcome that a job which did not run to its end passes to other clients' jobs. */
static inline enum outcome arbiter_outcome_for_others(const struct arbiter_job *job)
{
    return job->outcome == OUTCOME_CANCELLED && job->queue->abandoned ? OUTCOME_FAILED
                                                                      : job->outcome;
}

/* Ends the job if no runner has it, and otherwise recalls it from its runner. */
void arbiter_cancel(struct arbiter_job *job);

/* Cancels the queue's jobs. Returns their number, without the jobs that were already ending. */
uint64_t arbiter_cancel_all(struct arbiter_queue *queue);

/*
 * Reports from runners. A job's last usage must come before its finish. arbiter_take_back() is for
 * an unstarted job whose runner has gone.
 */
void arbiter_started(struct arbiter_job *job);
void arbiter_used(struct arbiter_job *job, const struct usage *reported);
void arbiter_finish(struct arbiter_job *job, enum outcome outcome);
void arbiter_take_back(struct arbiter_job *job);

/* Reports when a job that ran to its end was on the device. Call this just before its finish. */
void arbiter_completed(struct arbiter_job *job, int64_t start_ns, int64_t end_ns);

bool arbiter_has_other_reservation(const struct arbiter_queue *queue); /* on the queue's device */

/* Whether the queue has a granted job, or its oldest job may still be draining. */
bool arbiter_occupies(const struct arbiter_queue *queue);

/*
 * Charges the job for time in which it kept others off the device without using it. That time
 * counts against its budget or its share, but not against caps.
 */
void arbiter_idled(struct arbiter_job *job, int64_t idle_ns, int64_t now);

/*
 * Charges the job for idle time between its own launches, as arbiter_idled() does. The gaps also
 * count towards the job's length, by which time slices are chosen.
 */
void arbiter_note_gaps(struct arbiter_job *job, int64_t gaps_ns, int64_t now);

/*
 * These are for a job that lasts as long as its program keeps launching. The first gives the job a
 * new deadline. The second keeps the deadline, but ranks the job as if it were due at due_ns.
 */
void arbiter_renew_deadline(struct arbiter_job *job, int64_t deadline_ns);
void arbiter_postpone(struct arbiter_job *job, int64_t due_ns);

/*
 * The grant on which a job with the queue's own terms may start without asking. The result is valid
 * until the next decision.
 */
struct grant arbiter_pregrant(struct arbiter_queue *queue, int64_t now);

/* Like arbiter_started(), for a job that may have started on a pregrant. */
void arbiter_start_pregranted(struct arbiter_job *job, int64_t start_ns, int64_t now);

/*
 * Returns the next job to act on, or NULL. After NULL, nothing changes until the next event or
 * until arbiter->wake_ns.
 */
struct arbiter_job *arbiter_next(struct arbiter *arbiter, int64_t now, enum action *action);

/* Whether some queue outranks another, by priority or by a reservation. */
bool arbiter_has_ranks(const struct arbiter *arbiter);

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
