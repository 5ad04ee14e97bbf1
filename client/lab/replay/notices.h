/* Tells the user, on standard error, what did not go as the trace asked in a run. */
#pragma once

#include "client/lab/playback/run.h"

/* The run's queues have their summaries. With names_policy, each notice starts with the policy. */
int notices_give(const struct replay_plan *plan, const struct run *run, bool names_policy,
                 struct reason *why);
