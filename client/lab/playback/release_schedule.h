/*
 * Computes when each job is released, which can depend on when earlier jobs ended. Live runs and
 * simulations both use these rules. A queue's jobs come in the order of their releases in the
 * trace, and then of the file. A job takes no memory before its release.
 */
#pragma once

#include "client/lab/playback/run.h"

/*
 * Returns the release time of the queue's next job. Returns NEVER if no job is left, or if the time
 * depends on an event that has not happened yet. Jobs that would be released after their series'
 * until_ns, or after the time of --for, are omitted.
 */
int64_t release_next(const struct replay_plan *plan, struct run *run, size_t queue);

struct release {
    struct job_result *result;
    /* The prerequisites that have not run to completion, which the job must name. */
    const struct job_result *after[AFTER_MAX];
    size_t after_count;
};

/* Releases the job whose time release_next() has returned. */
void release_take(const struct replay_plan *plan, struct run *run, size_t queue,
                  struct release *release);
