/*
 * Decides which jobs may run on one device. It is pure: events go in, actions come out, and it
 * reads no clock, does no I/O and allocates nothing.
 *
 * Reservations with budget left go first, by their deadlines; then higher priorities; within one,
 * tenants by weight; within one tenant, earliest deadline and then queues by weight. A job inherits
 * the priority and deadline of any job that waits for it. It is granted unless one that outranks it
 * wants the same CUs. Every released job comes out in exactly one ACTION_END, after which the
 * arbiter has forgotten it.
 *
 * Jobs may come after jobs on other devices, so an event for one arbiter can leave work for
 * another.
 */
#pragma once

#include "base/heap.h"
#include "base/list.h"
#include "core/arbiter/context.h"
#include "core/arbiter/fair.h"
#include "core/contract.h"
#include "core/grant.h"
#include "core/placement.h"
#include "core/policy/policy.h"

#define DEFAULT_MAX_BLOCKING_NS MSEC

/* How long a peer waits for the last holder's launches to end before it starts all the same. */
#define HANDOVER_TIMEOUT_NS (100 * MSEC)

enum {
    PRIORITY_COUNT = PRIORITY_MAX - PRIORITY_MIN + 1,

    /* Jobs of one queue granted at once, so that the device never waits for the next decision. */
    QUEUE_WINDOW = 8,
    GAPS_KEPT = 8,
};

struct arbiter_settings {
    const struct policy *policy; /* NULL for the default */
    struct cu_layout cus;
    unsigned priority_levels;
    bool contexts_overlap;
    bool has_time_slices;    /* its contexts may be able to set them */
    int64_t max_blocking_ns; /* the longest launch that admission allows for */
};

/* A tenant's queues whose best job has one priority. */
struct share {
    struct fair_member member; /* among the tenants */
    struct heap by_deadline;
    struct fair_set by_weight;
    unsigned awake;
};

/* A reservation's current period. */
struct reservation {
    int64_t began_ns;
    int64_t used_ns;
    bool begun;
    bool open; /* it has budget left, and outranks all priorities */
};

struct expectation {
    int64_t release_ns; /* 0 while none is expected */
    unsigned missed_releases;
};

/* What has been used comes within that cap by that instant. */
struct debt {
    uint32_t cap;
    int64_t paid_until_ns;
};

/* What a tenant owes on a device, kept while the tenant is gone. Zero is nothing. */
struct saved_usage {
    struct debt debt;
    uint64_t virtual_ns[PRIORITY_COUNT];
};

/* The caller fills the first members of these structs, and leaves the rest zero and alone. */

/* One for each tenant on each device. */
struct arbiter_tenant {
    uint32_t weight;
    uint32_t cap;

    int64_t used_ns; /* the caller may read this */
    struct list queues;
    struct debt debt;
    struct share shares[PRIORITY_COUNT];
};

struct arbiter_queue {
    uint64_t id;
    struct arbiter_context *context;
    const char *name;
    struct arbiter_tenant *tenant;
    bool takes_turns; /* its jobs never overtake a started one of another such queue */
    bool own_context; /* its runner is the client, and cannot leave the CUs that it was placed on */

    /* The caller may read these. */
    struct contract contract;
    struct cu_set cus; /* as placed; see arbiter_cus() */
    struct list jobs;  /* in order of release */
    bool paused;
    int64_t used_ns;
    int64_t longest_launch_ns;
    uint64_t overruns; /* periods in which its budget ran out with work left */

    struct arbiter *arbiter;
    struct list in_tenant, in_context, in_changed, in_reservations, in_periodic;
    struct heap ready;
    int32_t base_priority; /* the policy's priority for a job that has no terms of its own */
    int32_t max_priority;  /* the highest priority that the policy has given to any of its jobs */
    bool suspended, closed, stalled;
    unsigned granted;
    unsigned considered, chosen; /* in this decision */

    bool contending;           /* it has ready jobs and may run them */
    struct share *share;       /* whose scale its virtual time is on */
    bool awake;                /* in that share */
    struct fair_member member; /* its node serves in whichever heap lists the queue */
    bool delays_a_peer;        /* as of its last grant */
    struct heap *listed_in;
    struct share *listed_under;

    struct reservation reservation;
    int64_t unblocked_ns; /* when the last launch that it displaced ended */
    struct expectation expected;
    uint64_t served_in_gap;
    struct debt debt;
    struct heap_node in_alarms;
    int64_t alarm_ns;

    unsigned waits;       /* how many times its program waits for the GPU in each job; 0: unknown */
    int64_t preempted_ns; /* not yet deducted from its use */
    int64_t preempted_as_of_ns; /* the instant up to which that has been counted */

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
    int64_t release_ns;
    int64_t deadline_ns; /* an instant, or NEVER */
    bool has_priority;   /* otherwise it follows its queue's, and likewise its CUs */
    int32_t priority;
    bool has_cus;
    struct cu_set cus;
    struct arbiter_edge *after;
    size_t after_count;
    bool drain_expired; /* held and still running; only those who take turns wait for it now */
    bool unstoppable;   /* once started it runs to its end, held or not */

    /* The caller may read these. */
    struct grant grant; /* its cus are those last granted, or else those that it would get */
    int64_t grant_ns;   /* of the first grant */
    bool handed;        /* a runner has it */
    bool started;
    enum outcome recall; /* why its runner should give it up */
    enum outcome outcome;
    uint64_t culprit;            /* the label of the prerequisite that it ended for */
    int64_t used_ns, longest_ns; /* of all that its runner has reported */
    int64_t held_ns;
    uint64_t held_by; /* a queue's id */

    struct rank base_rank; /* from the policy */
    struct rank rank; /* base_rank, or a better rank inherited from a job that waits for this job */
    struct heap dependants; /* edges, by the dependant's rank */
    struct list in_queue, in_granted, in_draining, in_actions, in_stale, in_considered;
    struct heap_node in_ready, in_expiring;
    size_t unmet;         /* prerequisites */
    unsigned pending;     /* a bit for each action not yet taken out */
    struct cu_set fitted; /* its CUs, moved off other queues' partitions */
    uint64_t fitted_epoch;
    bool whole_device;
    bool chosen;  /* in this decision */
    bool leading; /* the first granted job of its queue, whose timeout runs */
    bool awaits_grant;
    bool overdue;
    int64_t led_ns; /* how long it has been leading */
    int64_t drain_by_ns;
    bool was_held;       /* it has lost a grant; until then it drains only from a pregrant one */
    int64_t draining_ns; /* how long it has had the GPU since it last lost a grant */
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
    uint64_t occupied[4]; /* a bit for each of those that lists anybody */

    struct heap expiring; /* jobs to skip unless they start in time */
    struct heap alarms;   /* queues with something due */
    struct list granted;
    struct list draining; /* held jobs that may have launches in flight */
    struct list changed;  /* queues, since the last decision */
    struct list actions;
    bool undecided;
    int64_t decided_ns;
    int32_t best_waiting; /* the precedence of the best job that the last decision held */
    bool holds_paced_job; /* that decision held a job which has little work queued */

    uint32_t queues_at[PRIORITY_COUNT]; /* by max_priority */
    uint32_t overlapping_at[PRIORITY_COUNT];
    uint8_t level_at[PRIORITY_COUNT];
    int32_t top_priority;
    unsigned priorities_in_use;

    struct list reservations;
    struct list periodic;
    int64_t gap_opened_ns;
    int64_t gaps_ns[GAPS_KEPT];
    uint64_t gap_count;

    struct cu_usage cu_usage;
    struct cu_set partitioned; /* the CUs of all exclusive queues */
    uint64_t cu_epoch;

    struct list contexts;
    struct list reconfigured; /* contexts whose runners have yet to be told */
    unsigned settable_contexts;
    bool preemption_allowed, contexts_are_ranked, top_preempts;
    struct unmanaged_use unmanaged;
    bool slices_are_stale;   /* they must be chosen again */
    bool slices_are_waiting; /* a context gets its short slice once another has drained */
    int64_t slices_due_ns;   /* when a measurement behind the choice expires */
    int64_t slices_holdoff_ns;
    int64_t granted_slice_ns; /* the longest among the granted jobs' contexts */
    bool granted_overlaps;    /* that job's queue allows overlap */
};

enum action {
    ACTION_END,     /* job->outcome is final */
    ACTION_OVERDUE, /* it has used up its timeout: its runner must be stopped */
    ACTION_GRANT,   /* job->grant is new; the first one hands the job to its runner */
    ACTION_RECALL,  /* job->recall is new */
};

void arbiter_init(struct arbiter *arbiter, const struct arbiter_settings *settings);
void arbiter_init_tenant(struct arbiter_tenant *tenant);
void arbiter_amend_tenant(struct arbiter_tenant *tenant, uint32_t weight, uint32_t cap);

/* For a tenant with no queues. */
void arbiter_save_usage(const struct arbiter_tenant *tenant, struct saved_usage *saved_usage);
void arbiter_restore_usage(struct arbiter_tenant *tenant, const struct saved_usage *saved_usage);

/*
 * Admits a new queue, or changes an open one's contract, which its pending jobs then follow. Each
 * refuses, with nothing changed, what is out of range or cannot be honoured; on 0, *why holds a
 * warning or empty text. Who may ask for what is the caller's business.
 */
int arbiter_open_queue(struct arbiter *arbiter, struct arbiter_queue *queue,
                       const struct contract *contract, struct reason *why);
int arbiter_amend_queue(struct arbiter_queue *queue, const struct contract *contract,
                        struct reason *why);

/* Cancels its jobs and frees what it had reserved. It is no longer anybody's rival. */
void arbiter_close_queue(struct arbiter_queue *queue);
void arbiter_remove_queue(struct arbiter_queue *queue); /* closed, and its jobs all out */

/* Either way a queue is granted nothing and holds nobody: for want of a runner, or on request. */
void arbiter_suspend(struct arbiter_queue *queue, bool suspended);
void arbiter_pause(struct arbiter_queue *queue, bool paused);

/* Its runner does not answer. It is granted as ever, but holds nobody in another context. */
void arbiter_stall(struct arbiter_queue *queue, bool stalled);

/* How many times its program waits for the GPU in each job. A model may wait for every token. */
void arbiter_note_waits(struct arbiter_queue *queue, unsigned waits);

/* Whether the last decision held a job for which the device will idle until it is granted again. */
bool arbiter_holds_paced_job(const struct arbiter *arbiter);

/* Whether it granted a job of a lower priority than this. */
bool arbiter_runs_lower(const struct arbiter *arbiter, int32_t priority);

/* A job's own count or mask (NULL for none) as a set. Refuses and warns as above. */
int arbiter_place_job(const struct arbiter_queue *queue, uint32_t count, const struct cu_set *mask,
                      struct cu_set *cus, struct reason *why);

/* Ids rise from one release to the next. Prerequisites are jobs not yet out in ACTION_END. */
void arbiter_release(struct arbiter_job *job, int64_t now);

/* Ends a job that no runner has; otherwise recalls it. */
void arbiter_cancel(struct arbiter_job *job);

/*
 * What runners say; a job's last usage comes before its finish. A job is taken back, unstarted,
 * from a runner that has gone.
 */
void arbiter_started(struct arbiter_job *job);
void arbiter_used(struct arbiter_job *job, const struct usage *reported);
void arbiter_finish(struct arbiter_job *job, enum outcome outcome);
void arbiter_take_back(struct arbiter_job *job);

bool arbiter_has_other_reservation(const struct arbiter_queue *queue); /* on its device */

/* Whether it is granted, or its oldest job was and is not yet known to have drained. */
bool arbiter_occupies(const struct arbiter_queue *queue);

/* The job kept others off the device for this long without using it. Caps pass over such time. */
void arbiter_idled(struct arbiter_job *job, int64_t idle_ns, int64_t now);

/* What a job of the queue's own terms may do unasked. It holds until the next decision. */
struct grant arbiter_pregrant(struct arbiter_queue *queue, int64_t now);

/* As arbiter_started(), for a job that may not have waited to be granted. */
void arbiter_start_pregranted(struct arbiter_job *job, int64_t start_ns, int64_t now);

/* The next job to act on, or NULL. Then nothing changes until an event or arbiter->wake_ns. */
struct arbiter_job *arbiter_next(struct arbiter *arbiter, int64_t now, enum action *action);

/* Whether some queue stands above another, by priority or by a reservation. */
bool arbiter_has_ranks(const struct arbiter *arbiter);

/* What the queue's work gets among the queues now open: its stream priority, and its CUs. */
unsigned arbiter_level(const struct arbiter_queue *queue);
struct cu_set arbiter_cus(const struct arbiter_queue *queue);

/* How long in all it has had ready jobs and none granted. queue->held_by was the last cause. */
int64_t arbiter_held_ns(const struct arbiter_queue *queue, int64_t now);

/* Why a queue with ready jobs is granted none, whatever its rivals do. */
enum stop {
    STOP_NONE,
    STOP_SUSPENDED,
    STOP_PAUSED,
    STOP_CAPPED,
};
enum stop arbiter_stop(const struct arbiter_queue *queue, int64_t now);
