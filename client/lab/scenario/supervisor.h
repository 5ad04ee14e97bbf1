/*
 * Runs a scenario's instances in child processes, and records their messages in the results. The
 * supervisor loads no plugin, so it survives a plugin's crash. A failure or a signal stops the run,
 * and a child that does not exit within a grace period is killed.
 */
#pragma once

#include "client/lab/scenario/results.h"

/* Returns when every child has exited. Any failure is recorded in the results. */
void supervisor_run(const struct run_context *context, struct scenario_results *results,
                    bool keep_stdout_clean);
