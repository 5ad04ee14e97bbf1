/*
 * Runs a scenario's instances in child processes, and takes their bulletins to the ledger. This
 * process loads no plugin, so it outlives whatever one does. A failure or a signal stops the run,
 * and a child that does not then end is killed.
 */
#pragma once

#include "client/lab/scenario/results.h"

/* Returns when every child has gone. Failures are in the ledger. */
void supervisor_run(const struct run_context *context, struct scenario_results *results,
                    bool keep_stdout_clean);
