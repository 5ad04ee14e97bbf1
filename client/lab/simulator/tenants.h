/* The tenants of a simulation, the users whose weights they share, and their classes. */
#pragma once

#include "client/lab/simulator/simulation.h"

/* Gives sim->tenants the terms that they have in the trace. */
int sim_init_tenants(struct simulation *sim, struct reason *why);

/*
 * Call this once the queue is open. It fails if the minimum of the queue's tenant or class does not
 * fit. A recording's tenants may have come one after another, so its queues only keep a warning.
 */
int sim_join_minimums(struct simulated_queue *queue, struct reason *why);

void sim_free_tenants(struct simulation *sim);
