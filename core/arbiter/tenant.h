/* The part of arbiter.h for the owners of queues: users, tenants and groups. */
#pragma once

#include "base/heap.h"
#include "base/list.h"
#include "core/arbiter/fair.h"
#include "core/arbiter/minimum.h"
#include "core/contract.h"
#include "core/priority.h"

struct arbiter;
struct arbiter_queue;

enum {
    PRIORITY_COUNT = PRIORITY_MAX - PRIORITY_MIN + 1,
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

void arbiter_init_tenant(struct arbiter_tenant *tenant);
void arbiter_amend_tenant(struct arbiter_tenant *tenant, uint32_t weight, uint32_t cap);

/*
 * From now on the tenant's use also counts against the caps of `other` and of all that share with
 * it, and their use against the tenant's cap. NULL ends the sharing, which must be done before the
 * tenant is freed.
 */
void arbiter_share_cap(struct arbiter_tenant *tenant, struct arbiter_tenant *other);

void arbiter_init_user(struct arbiter_user *user);

/* The tenant may have queues. A user must stay valid while a tenant's standing names it. */
void arbiter_set_standing(struct arbiter *arbiter, struct arbiter_tenant *tenant,
                          const struct tenant_standing *standing);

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
