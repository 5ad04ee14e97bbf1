/* Reads the traces that a replay is given, and merges them into the plan's trace. */
#pragma once

#include "client/lab/playback/plan.h"

/*
 * All the traces start at time 0. Tenants with the same name are merged, and queues with the same
 * name are renamed.
 */
int plan_load(struct replay_plan *plan, char *const *paths, size_t count, struct reason *why);
