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
 *
 * The caller allocates each user, tenant, group, queue, job and edge. It fills in the first group
 * of members, and zeroes the rest.
 */
#pragma once

#include "core/arbiter/job.h"
#include "core/arbiter/queue.h"
#include "core/arbiter/tenant.h"
#include "core/placement.h"

#define DEFAULT_MAX_BLOCKING_NS MSEC

/* How long a job waits for a held job to drain before it starts all the same. */
#define HANDOVER_TIMEOUT_NS (100 * MSEC)

enum {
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

/*
 * Whether the last decision held a job that has little work in flight. The device will then go idle
 * unless that job is granted again promptly.
 */
bool arbiter_holds_paced_job(const struct arbiter *arbiter);

/* Whether the last decision granted a job of a lower priority than this. */
bool arbiter_runs_lower(const struct arbiter *arbiter, int32_t priority);

/*
 * Returns the next job to act on, or NULL. After NULL, nothing changes until the next event or
 * until arbiter->wake_ns.
 */
struct arbiter_job *arbiter_next(struct arbiter *arbiter, int64_t now, enum action *action);

/* Whether some queue outranks another, by priority or by a reservation. */
bool arbiter_has_ranks(const struct arbiter *arbiter);
