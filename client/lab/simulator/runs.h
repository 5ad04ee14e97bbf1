/* Gives the queues of each run in a trace one group in the arbiter, as the daemon does. */
#pragma once

#include "client/lab/simulator/simulation.h"

/*
 * Call this before the queue is opened or amended with this contract. It opens or amends the group,
 * and leaves in *contract the terms that the queue has by itself.
 */
int sim_apply_run_terms(struct simulated_queue *queue, struct contract *contract,
                        struct reason *why);

/* Call this once the queue is open. */
int sim_join_class_run(struct simulated_queue *queue, struct reason *why);

void sim_free_runs(struct simulation *sim);
