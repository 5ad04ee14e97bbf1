/* The rules for a job's absolute deadline, which the daemon and the library both apply. */
#pragma once

#include "base/reason.h"
#include "core/contract.h"

/* at_ns and within_ns are the job's own absolute and relative deadlines, or 0. */
static inline int deadline_at_check(int64_t at_ns, int64_t within_ns, int64_t now,
                                    struct reason *why)
{
    if (at_ns && within_ns)
        return fail(why, -EINVAL, "give deadline_ns or deadline_at_ns, not both");
    if (at_ns > now + DEADLINE_MAX_NS)
        return fail(why, -ERANGE,
                    "deadline_at_ns is more than a year away: it must be on CLOCK_MONOTONIC");
    return 0;
}
