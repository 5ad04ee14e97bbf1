/* Lets an operator see how programs use the GPU before anything is enforced. */
#include "core/policy/policy.h"

static const char *warning(const struct contract *contract)
{
    const char *text = policy_warn_unenforced(contract);

    if (!text && contract->priority)
        return "gpuarbd only observes, so a priority does nothing";
    return text;
}

const struct policy policy_observe = {
    .name = "observe",
    .description = "Hold nothing, but measure everything as usual",
    .rank = policy_rank_equally,
    .warning = warning,
    .enforcement = ENFORCE_NOTHING,
    .reports_use = true,
};
