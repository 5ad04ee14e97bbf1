/*
 * Earliest deadline first, across all tenants and whatever their priorities. Jobs with no deadline
 * come last, and share the device by weight.
 */
#include "core/policy/policy.h"

/*
 * Jobs with a deadline get the higher priority, which gives them the long time slice and the top
 * stream priority beside the other jobs. Which of two such jobs goes first changes too often for
 * time slices to follow, so between them the device changes hands when a launch ends.
 */
static struct rank rank(const struct policy_job *job)
{
    return (struct rank){ .priority = job->deadline_ns != NEVER, .deadline_ns = job->deadline_ns };
}

static const char *warning(const struct contract *contract)
{
    if (contract->priority || contract->period_ns)
        return "under the policy edf, priorities, periods and budgets do nothing";
    return contract->min ? "under the policy edf, a minimum does nothing" : NULL;
}

const struct policy policy_edf = {
    .name = "edf",
    .description = "Earliest deadline first, across all tenants",
    .rank = rank,
    .warning = warning,
    .enforcement = ENFORCE_RANKS,
    .orders_across_tenants = true,
};
