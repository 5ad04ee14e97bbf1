/* What the arbiter tells a runner about a job, and what it hears back. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"
#include "core/priority.h"

/* How much of a queue's work may be in flight: what a rival would have to wait for. */
#define CONTESTED_ALLOWANCE_NS (50 * USEC)
#define UNCONTESTED_ALLOWANCE_NS (2 * MSEC)

struct rank {
    int32_t priority;
    int64_t deadline_ns; /* NEVER for none */
};

/* Negative if a goes first. */
static inline int rank_compare(struct rank a, struct rank b)
{
    if (a.priority != b.priority)
        return a.priority > b.priority ? -1 : 1;
    return (a.deadline_ns > b.deadline_ns) - (a.deadline_ns < b.deadline_ns);
}

struct grant {
    bool go;
    bool contested; /* another job could outrank this one at any moment */
    uint32_t level; /* stream priority, from 0 */
    int64_t allowance_ns;
    struct rank rank;
};

/* The same numbers as in the protocol and the client library. */
enum outcome {
    OUTCOME_NONE,
    OUTCOME_OK,
    OUTCOME_LATE,
    OUTCOME_SKIPPED,
    OUTCOME_CANCELLED,
    OUTCOME_FAILED,
    OUTCOME_COUNT,
};

static inline bool ran_to_end(enum outcome outcome)
{
    return outcome == OUTCOME_OK || outcome == OUTCOME_LATE;
}
