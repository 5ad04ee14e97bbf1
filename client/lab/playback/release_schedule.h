/* When each job is released, which may depend on what became of others. Live or simulated. */
#pragma once

#include "client/lab/playback/run.h"

/*
 * The release of the queue's next job, which is also put in its result; NEVER if there is none, or
 * while it depends on what has yet to happen. Jobs past the end of a closed loop are passed over.
 */
int64_t release_next(const struct replay_plan *plan, struct run *run, size_t queue);

/* Takes that job as released, and returns its number. */
size_t release_take(struct run *run, size_t queue);

/* Those that a job must be submitted after: they have yet to end, or did not run to their end. */
size_t release_prerequisites(const struct replay_plan *plan, const struct run *run,
                             struct job_place place,
                             const struct job_result *prerequisites[AFTER_MAX]);
