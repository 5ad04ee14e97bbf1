/* Applies `replay --set` and `replay --speed` to a trace. */
#pragma once

#include "client/lab/playback/plan.h"

/* The text is "QUEUE:TERM=VALUE,...". If trace is NULL, this only checks the text. */
int override_terms(struct trace *trace, const char *text, struct reason *why);

/*
 * Together these make releases come `speed` times as fast. Call the first before override_terms(),
 * so that a period given with --set is not scaled.
 */
int override_period_speed(struct trace *trace, double speed, struct reason *why);
int override_release_speed(struct replay_plan *plan, double speed, struct reason *why);
