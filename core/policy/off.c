/* A baseline that leaves scheduling to the driver, with a GPU context for each client. */
#include "core/policy/policy.h"

const struct policy policy_off = {
    .name = "off",
    .description = "Hold nothing, as if gpuarb were absent",
    .rank = policy_rank_equally,
    .warning = policy_warn_unenforced,
    .enforcement = ENFORCE_NOTHING,
    .isolates_clients = true,
};
