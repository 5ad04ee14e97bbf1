#include "core/policy/policy.h"

#include <string.h>

#define ADDRESS(name) &policy_##name,
#define NAME(name) #name,

const struct policy *const policy_table[] = { POLICY_TABLE(ADDRESS) NULL };
const char *const policy_names[] = { POLICY_TABLE(NAME) NULL };

const struct policy *policy_find(const char *name)
{
    const struct policy *const *policy = policy_table;

    while (*policy && strcmp((*policy)->name, name) != 0)
        policy++;
    return *policy;
}

struct rank policy_rank_equally(const struct policy_job *job)
{
    (void)job;
    return (struct rank){ .deadline_ns = NEVER };
}

const char *policy_warn_unenforced(const struct contract *contract)
{
    if (contract->period_ns || contract->weight || contract->cap || contract->min ||
        contract->exclusive)
        return "under this policy, periods, budgets, shares and partitions do nothing";
    return NULL;
}
