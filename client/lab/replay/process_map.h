/*
 * Assigns the queues of a plan to processes. Each queue gets its own process where possible. Queues
 * share a process if their jobs depend on each other, because dependencies cannot cross
 * connections. They also share one if they share an isolated worker, which belongs to one
 * connection.
 */
#pragma once

#include "client/lab/playback/plan.h"

struct process_map {
    size_t process_count;
    size_t *process_of; /* by queue */
    bool *isolated;     /* by process: whether it asks for an isolated worker */
};

/* Call process_map_free() even if this fails. */
int process_map_build(struct process_map *map, const struct replay_plan *plan, struct reason *why);
void process_map_free(struct process_map *map);
