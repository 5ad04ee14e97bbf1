/*
 * Rate-monotonic: the queue with the shorter period goes first, across all tenants and whatever
 * their priorities. Queues with no period come last, and share the device by weight.
 */
#include "core/policy/policy.h"

/*
 * Time slices and stream priorities follow a rank's priority, so the period is mapped onto the
 * priorities above 0. The scale is logarithmic, with four steps for each doubling.
 */
static int32_t priority_of(int64_t period_ns)
{
    int32_t priority = PRIORITY_MAX;
    int64_t units = period_ns / (25 * USEC);

    for (; units >= 8; units /= 2)
        priority -= 4;
    return MAX(priority - (int32_t)units, 1);
}

/* The period itself orders the queues whose periods are so close that they share a priority. */
static struct rank rank(const struct policy_job *job)
{
    int64_t period_ns = job->contract->period_ns;

    return period_ns ? (struct rank){ .priority = priority_of(period_ns), .deadline_ns = period_ns }
                     : (struct rank){ .deadline_ns = NEVER };
}

static const char *warning(const struct contract *contract)
{
    if (contract->priority || contract->budget_ns)
        return "under the policy rm, priorities and budgets do nothing";
    return contract->min ? "under the policy rm, a minimum does nothing" : NULL;
}

const struct policy policy_rm = {
    .name = "rm",
    .description = "Rate-monotonic: shortest period first, across all tenants",
    .rank = rank,
    .warning = warning,
    .enforcement = ENFORCE_RANKS,
    .orders_across_tenants = true,
};
