/* First in, first out: a baseline to compare the other policies with. */
#include "core/policy/policy.h"

const struct policy policy_fifo = {
    .name = "fifo",
    .description = "Whole jobs, one queue at a time, in order of release",
    .rank = policy_rank_equally,
    .warning = policy_warn_unenforced,
    .enforcement = ENFORCE_ONE_QUEUE,
};
