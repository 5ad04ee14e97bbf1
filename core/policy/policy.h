/*
 * A scheduling policy tells the arbiter how to rank jobs, and how far to enforce that order. Each
 * policy is one file in this folder, which defines `policy_NAME`, and one row of POLICY_TABLE.
 * Flags, config keys, help texts and completion all take the names from that table.
 */
#pragma once

#include "core/contract.h"
#include "core/grant.h"

/* clang-format off */
#define POLICY_TABLE(ROW) \
    ROW(arbiter) \
    ROW(edf) \
    ROW(rm) \
    ROW(fifo) \
    ROW(off) \
    ROW(observe)
/* clang-format on */

/* What a policy may know about a job when it ranks the job. */
struct policy_job {
    const struct contract *contract; /* of the job's queue */
    int32_t priority;                /* the job's own, or else its queue's */
    int64_t deadline_ns;             /* an instant, or NEVER */
};

enum policy_enforcement {
    /* Every ready job is granted at once. */
    ENFORCE_NOTHING,

    /* One queue runs at a time, whatever its CUs, and its launches are not paced. */
    ENFORCE_ONE_QUEUE,

    /*
     * A job takes the device from rivals of a lower rank, through pacing, stream priorities and
     * time slices. Weights, caps and partitions apply.
     */
    ENFORCE_RANKS,
};

struct policy {
    const char *name;
    const char *description; /* one line, for --help */

    /*
     * Ranks a job when it is released, and again when its queue's contract changes.
     *
     * The rank's priority must lie from PRIORITY_MIN to PRIORITY_MAX. It may depend on whether the
     * job has a deadline, but not on when that is, because time slices, stream priorities and
     * pregrants are chosen from it before the job exists. The rank's deadline_ns orders the jobs
     * of one priority, lowest first. Jobs that have NEVER there come last, and share by weight.
     */
    struct rank (*rank)(const struct policy_job *job);

    /* Optional. Returns a warning if the contract has terms that this policy ignores, or NULL. */
    const char *(*warning)(const struct contract *contract);

    enum policy_enforcement enforcement;

    /* Budgets are admitted and outrank everything, and lower work clears the way for periods. */
    bool reserves_time;

    /* The rank's deadline_ns orders the jobs of all tenants, instead of each tenant's own jobs. */
    bool orders_across_tenants;

    bool reports_use;      /* runners report use while a job runs, even though nothing is paced */
    bool isolates_clients; /* each connection gets its own worker */
};

#define POLICY_DECLARE(name) extern const struct policy policy_##name;
POLICY_TABLE(POLICY_DECLARE)

/* All names as one string literal, with a space before each name. */
#define POLICY_WORD(name) " " #name
#define POLICY_WORDS POLICY_TABLE(POLICY_WORD)

/* Both arrays are in the order of the table and end with NULL. The first policy is the default. */
extern const struct policy *const policy_table[];
extern const char *const policy_names[];

/* Returns NULL if no policy has this name. */
const struct policy *policy_find(const char *name);

static inline bool policy_enforces_ranks(const struct policy *policy)
{
    return policy->enforcement == ENFORCE_RANKS;
}

/* The two functions of a policy that enforces no ranks. Its jobs stay in the order of release. */
struct rank policy_rank_equally(const struct policy_job *job);
const char *policy_warn_unenforced(const struct contract *contract);
