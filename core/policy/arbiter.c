/*
 * The default policy. Reservations with budget left go first, and then higher priorities. Within
 * one priority, tenants share the device by weight. A deadline orders only a tenant's own jobs, so
 * that a tenant gains nothing by declaring short deadlines.
 */
#include "core/policy/policy.h"

static struct rank rank(const struct policy_job *job)
{
    return (struct rank){ .priority = job->priority, .deadline_ns = job->deadline_ns };
}

const struct policy policy_arbiter = {
    .name = "arbiter",
    .description = "Reservations, then priorities, then tenants by weight",
    .rank = rank,
    .enforcement = ENFORCE_RANKS,
    .reserves_time = true,
};
