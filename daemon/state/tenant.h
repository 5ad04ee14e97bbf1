/*
 * A tenant is a set of clients that trust each other. Quotas and shares belong to the tenant, so
 * opening more connections gains a client nothing.
 */
#pragma once

#include "core/arbiter/arbiter.h"
#include "daemon/config/pod_name.h"
#include "daemon/state/daemon.h"
#include "daemon/state/rank_set.h"
#include "proto/ledger.h"

enum {
    WAIT_BOUNDS = 16,
    LATENCY_BOUNDS = 18,
    UNUSED_STATS_MAX = 1024, /* beyond this, the longest unused statistics are discarded */
};

extern const int64_t wait_bounds_ns[WAIT_BOUNDS], latency_bounds_ns[LATENCY_BOUNDS];

/* Counts of ended jobs. The times cover only the jobs that ran to their end. */
struct job_counts {
    uint64_t ended[OUTCOME_COUNT];
    int64_t wait_ns, run_ns;
    uint64_t waits[WAIT_BOUNDS + 1]; /* a histogram, with the upper bounds in wait_bounds_ns */
    uint64_t latencies[LATENCY_BOUNDS + 1]; /* likewise, from release to end */
};

/* A tenant's statistics outlive the tenant, so its totals only grow. */
struct tenant_stats {
    struct list in_daemon; /* ordered by when the struct was created or last lost its tenant */
    char name[NAME_MAX_BYTES + 1];
    struct tenant *tenant; /* NULL while no tenant of this name exists */
    struct engine_workload
        workload; /* its id is empty unless the tenant is one job, pod or container */
    struct pod_name pod;
    bool has_uid; /* whether the tenant belongs to one user */
    uint32_t uid;
    struct {
        struct job_counts counts;
        int64_t used_ns; /* used before the current tenant was created */
        /* Kept so that reconnecting does not evade a cap or a weight. */
        struct saved_usage saved_usage;
    } on_device[];
};

void job_counts_add(struct job_counts *counts, enum outcome outcome, int64_t wait_ns,
                    int64_t run_ns);

int64_t tenant_stats_used_ns(const struct tenant_stats *stats, size_t device);

/* Finds or creates the statistics. Returns NULL when out of memory. */
struct tenant_stats *tenant_stats_for(struct daemon *daemon, const char *name);
void tenant_stats_free_all(struct daemon *daemon);

/* Which tenant the rules of the last reload give to a tenant's clients. */
struct successor {
    bool needless; /* some client would still get the present name */
    bool several;
    const struct rule *rule; /* NULL if no client would get another name */
    uint32_t class_weight;
    char name[NAME_MAX_BYTES + 1];
    struct engine_workload workload;
};

struct tenant {
    struct daemon *daemon;
    struct list in_daemon;
    unsigned refs;
    char name[NAME_MAX_BYTES + 1];
    const struct rule *rule;       /* supplies the tenant's limits, weight and cap */
    uint32_t class_weight;         /* of the class that its rule or socket gives it; 0: none */
    char user[NAME_MAX_BYTES + 1]; /* as in struct rule_match */
    struct shared_weight *shared_weight; /* or NULL */
    uint64_t used[QUOTA_COUNT];
    struct ledger ledger; /* closed until a gated program asks for it */
    struct list gated_memory;
    struct tenant_stats *stats;
    struct successor successor;
    struct rank_set unwrapped; /* the gated queues that are in no run */

    uint64_t turn;
    int64_t turn_left_ns; /* time left for the tenant's requests in that turn of the loop */
    uint64_t page_turn;
    unsigned records_read;      /* from the tenant's lease pages, in turn page_turn */
    struct list large_requests; /* the first is being decoded */
    struct list chores, in_with_chores;

    struct arbiter_tenant on_device[];
};

/* Follows the match's rule, and takes the weight of its class unless that rule has a weight. */
void tenant_follow_match(struct tenant *tenant, const struct rule_match *match);

/* Returns a reference, or NULL when out of memory. */
struct tenant *tenant_for(struct daemon *daemon, const struct rule_match *match);
struct tenant *tenant_ref(struct tenant *tenant);
void tenant_unref(struct tenant *tenant);

uint64_t tenants_pending_jobs(const struct daemon *daemon);

/* Returns false, and changes nothing, if another tenant has the name or memory is short. */
bool tenant_rename(struct tenant *tenant, const char *name, const struct engine_workload *workload);

/* Gives the tenant one cap with the others whose clients belong to the same tenant by the rules. */
void tenant_share_cap(struct tenant *tenant);
void tenant_forget_successor(struct tenant *tenant); /* also ends that sharing */

/*
 * Applies the rule's limits, and its weight, cap and minimum unless `set` has replaced those. The
 * rule must stay valid until the next call.
 */
void tenant_follow(struct tenant *tenant, const struct rule *rule);

/* The rule's limit. For the device memory of a Slurm job, the job's shards may allow less. */
uint64_t quota_limit(const struct tenant *tenant, enum quota quota);

/* For device memory, this includes what the tenant's gated programs have. */
uint64_t quota_used(const struct tenant *tenant, enum quota quota);
uint64_t quota_left(const struct tenant *tenant, enum quota quota);

/* For device memory, this is much cheaper than a comparison with quota_left(). */
bool quota_has_room(const struct tenant *tenant, enum quota quota, uint64_t amount);

/*
 * Call this before allocating, and quota_charge() once the allocation has succeeded. For device
 * memory, success also keeps gated programs from taking the amount, so make this check the last.
 */
int quota_check(const struct tenant *tenant, enum quota quota, uint64_t amount, struct reason *why);

/* May exceed the limit, for what cannot be refused. quota_check() then fails until refunds come. */
void quota_charge(struct tenant *tenant, enum quota quota, uint64_t amount);
void quota_refund(struct tenant *tenant, enum quota quota, uint64_t amount);
