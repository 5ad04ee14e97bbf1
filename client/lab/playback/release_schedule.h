/*
 * Computes when each job is released, which can depend on when earlier jobs ended. Live runs and
 * simulations both use these rules.
 */
#pragma once

#include "client/lab/playback/run.h"

/*
 * Returns the release time of the queue's next job, and stores it in that job's result. Returns
 * NEVER if no job is left, or if the time depends on an event that has not happened yet. Jobs that
 * would be released after their series' until_ns are marked as omitted and skipped.
 */
int64_t release_next(const struct replay_plan *plan, struct run *run, size_t queue);

/* Marks the queue's next job as released, and returns that job's number. */
size_t release_take(struct run *run, size_t queue);

/*
 * Lists the prerequisites that the job must name when it is submitted, and returns their count.
 * Prerequisites that have already run to completion are left out.
 */
size_t release_prerequisites(const struct replay_plan *plan, const struct run *run,
                             struct job_place place,
                             const struct job_result *prerequisites[AFTER_MAX]);
