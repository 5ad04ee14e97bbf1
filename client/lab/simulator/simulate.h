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
