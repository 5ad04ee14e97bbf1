/* The tenants of a simulation, and the users whose weights they share. */
#pragma once

#include "client/lab/simulator/simulation.h"

/* Gives sim->tenants the terms that they have in the trace. */
int sim_init_tenants(struct simulation *sim, struct reason *why);

/*
 * The daemon only warns if a tenant's minimum does not fit, and so does the replay of a recording.
 * Otherwise this fails with the warning that opening the queue has left in *why.
 */
int sim_check_tenant_minimum(const struct simulated_queue *queue, struct reason *why);

void sim_free_tenants(struct simulation *sim);
