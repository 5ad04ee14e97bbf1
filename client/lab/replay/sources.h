/* Reads the traces that a replay is given, and makes them one. */
#pragma once

#include "client/lab/playback/plan.h"

/* All start together. Tenants of one name are one tenant; queues of one name are told apart. */
int plan_load(struct replay_plan *plan, char *const *paths, size_t count, struct reason *why);
