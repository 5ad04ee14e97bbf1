/* What the command line changes in a trace: its queues' contracts, and its pace. */
#pragma once

#include "client/lab/playback/plan.h"

/* text is "QUEUE:TERM=VALUE,...". With a NULL trace it is only checked. */
int override_terms(struct trace *trace, const char *text, struct reason *why);

/* Releases come this many times as fast. The first is for before any terms are overridden. */
int override_period_speed(struct trace *trace, double speed, struct reason *why);
int override_release_speed(struct replay_plan *plan, double speed, struct reason *why);
