/*
 * Which process plays which queues. Each has its own where it can. But only jobs of one connection
 * can come after each other, and an isolated worker belongs to one connection.
 */
#pragma once

#include "client/lab/playback/plan.h"

struct cast {
    size_t player_count;
    size_t *player_of; /* for each queue */
    bool *isolated;    /* for each player */
};

/* Free the cast whatever comes back. */
int cast_plan(struct cast *cast, const struct replay_plan *plan, struct reason *why);
void cast_free(struct cast *cast);
