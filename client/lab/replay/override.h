/* Applies `replay --set` and `replay --speed` to a trace. */
#pragma once

#include "client/lab/playback/plan.h"

/* The text is "QUEUE:TERM=VALUE,...". If plan is NULL, this only checks the text. */
int override_terms(struct replay_plan *plan, const char *text, struct reason *why);

/*
 * Makes releases come `speed` times as fast. Call this before override_terms(), so that a period
 * given with --set is not scaled.
 */
int override_speed(struct replay_plan *plan, double speed, struct reason *why);
