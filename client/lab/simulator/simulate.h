/* `gpuarbctl replay --simulate`: a run of a plan with no daemon and no GPU. */
#pragma once

#include "client/lab/simulator/simulation.h"

/* Returns the daemon's default settings, on the given machine. */
struct sim_config sim_config_default(const struct machine *machine);

/*
 * Reads the scheduling settings from a gpuarbd config file, and ignores the other keys. A NULL path
 * changes nothing.
 */
int sim_config_load(struct sim_config *config, const char *path, struct reason *why);

/* Fills in the run's results. A policy that is not NULL overrides the configured policy. */
int simulate(const struct sim_config *config, const char *policy, const struct replay_plan *plan,
             struct run *run, struct reason *why);

/*
 * Simulates a plan in which only the trace is set: lists the plan's jobs, creates the run, and
 * calls simulate(). The caller frees the plan's lists and destroys the run, even on failure.
 */
int simulate_trace(const struct sim_config *config, const char *policy, struct replay_plan *plan,
                   struct run *run, struct reason *why);
