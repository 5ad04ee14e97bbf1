/*
 * Runs a scenario's instances in child processes, and takes their bulletins to the ledger. This
 * process loads no plugin, so it outlives whatever one does. A failure or a signal stops the run,
 * and a child that does not then end is killed.
 */
#pragma once

#include "client/lab/scenario/results.h"

/* Returns when every child has gone. Failures are in the ledger. */
void supervise(const struct stage *stage, struct ledger *ledger, bool keep_stdout_clean);
