/*
 * Which process plays which queues. Each has its own where it can. But only jobs of one connection
 * can come after each other, and an isolated worker belongs to one connection.
 */
#pragma once

#include "client/lab/playback/plan.h"

struct process_map {
    size_t process_count;
    size_t *process_of; /* for each queue */
    bool *isolated;     /* for each player */
};

/* Free the cast whatever comes back. */
int process_map_build(struct process_map *map, const struct replay_plan *plan, struct reason *why);
void process_map_free(struct process_map *map);
