/* `gpuarbctl replay --simulate`: a run of a plan with no daemon and no GPU. */
#pragma once

#include "client/lab/simulator/simulation.h"

/* With the daemon's defaults. */
struct scenario scenario_on(const struct machine *machine);

/* Takes from a config file (or NULL) what bears on scheduling, and passes over the rest. */
int scenario_configure(struct scenario *scenario, const char *path, struct reason *why);

/* policy may be NULL, for the scenario's. */
int simulate(const struct scenario *scenario, const char *policy, const struct replay_plan *plan,
             struct run *run, struct reason *why);

/*
 * Simulates a plan in which only the trace is set: lists the plan's jobs, creates the run, and
 * calls simulate(). The caller frees the plan's lists and destroys the run, even on failure.
 */
int simulate_trace(const struct scenario *scenario, const char *policy, struct replay_plan *plan,
                   struct run *run, struct reason *why);
