/*
 * A chore is work for a tenant that would hold up the event loop if it were done at once, such as
 * describing thousands of queues. The loop does a few steps of it in each turn, between decisions.
 * Tenants take turns, and one tenant's chores are done in order.
 */
#pragma once

#include "daemon/state/tenant.h"

struct chore;

/*
 * Does a few microseconds of the work. Returns false once the work is done, and may then have freed
 * the chore.
 */
typedef bool chore_step(struct chore *chore);

struct chore {
    chore_step *step;
    struct list in_tenant;
};

/*
 * Takes the first steps at once, so that work of an ordinary size is done when this returns. The
 * chore must keep its tenant alive.
 */
void chore_start(struct chore *chore, struct tenant *tenant, chore_step *step);

/* Like chore_start(), but takes no step now. */
void chore_defer(struct chore *chore, struct tenant *tenant, chore_step *step);

/* The event loop calls this in each turn, and does not sleep while chores are pending. */
void chores_run(struct daemon *daemon);

static inline bool chores_pending(const struct daemon *daemon)
{
    return !list_empty(&daemon->tenants_with_chores);
}
