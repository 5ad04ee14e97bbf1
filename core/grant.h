/* What the arbiter tells a runner about a job, and what it hears back. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"
#include "core/cu_set.h"
#include "core/priority.h"

/* How much of a queue's work may be in flight, and so how long a rival may have to wait. */
#define TIGHT_ALLOWANCE_NS (50 * USEC)
#define LOOSE_ALLOWANCE_NS (2 * MSEC)

struct rank {
    int32_t priority;

    /*
     * Where a tenant's priorities order only its own jobs, all of those have the same `priority`,
     * and this is how far above it the job asked to be. Otherwise it is 0.
     */
    int32_t in_tenant;

    /*
     * Orders jobs of equal priority, lowest first; NEVER for none. It is usually the job's
     * deadline, but a policy may put another time here, such as the period.
     */
    int64_t deadline_ns;
};

/* Negative if a goes first. */
static inline int rank_compare(struct rank a, struct rank b)
{
    if (a.priority != b.priority)
        return a.priority > b.priority ? -1 : 1;
    if (a.in_tenant != b.in_tenant)
        return a.in_tenant > b.in_tenant ? -1 : 1;
    return (a.deadline_ns > b.deadline_ns) - (a.deadline_ns < b.deadline_ns);
}

/* The time until a higher periodic queue is expected to release its next job. */
struct gap {
    int64_t opened_ns;  /* when the last periodic job ended */
    int64_t ends_ns;    /* NEVER if no such release is expected */
    int64_t longest_ns; /* the longest of the recent gaps */
};

struct grant {
    bool go;
    bool contested; /* another job could outrank this one at any moment */

    /*
     * Every such rival is due only when the gap ends, or allows overlap. Only the gate uses this.
     */
    bool rivals_periodic;

    /* A higher queue shares the job's worker, and so waits for nothing but the work in flight. */
    bool outranked_in_worker;
    bool preemptible; /* its context has a short time slice */
    uint32_t level;   /* stream priority, from 0 */
    int64_t allowance_ns;
    int64_t report_ns; /* how much use may go unreported */
    int64_t budget_ns; /* NEVER unless the job runs on a reservation */
    struct gap gap;
    struct rank rank;
    struct cu_set cus;
};

bool grant_equal(const struct grant *a, const struct grant *b);

/*
 * The device time that a job has had since its runner last reported. A runner reports when that
 * time reaches report_ns, when the job ends, and when a held job has nothing left in flight.
 */
struct usage {
    int64_t began_ns, until_ns;
    int64_t used_ns;
    int64_t longest_ns; /* the highest estimate among the launches that ended */
    bool drained;       /* the job has nothing in flight, and needs a new grant to launch more */

    /* The budget was too small for work of this length, so the job awaits a new grant. */
    int64_t wanted_ns;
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
