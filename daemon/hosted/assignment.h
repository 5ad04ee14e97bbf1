/* Gives each client its worker, and stops the workers of clients that have gone. */
#pragma once

#include "daemon/hosted/worker.h"

/* Returns a reference to the client's worker on the device. worker_demand() starts its process. */
int assignment_find_worker(struct client *client, struct device *device, struct worker **found,
                           struct reason *why);

/* Call this after the client has been dropped and its handles released. */
void assignment_forget_client(const struct client *client);

/* Adds to the queue's warning whatever it loses because other queues are in other workers. */
void assignment_warn(struct queue *queue);

/*
 * Frees idle slabs, and then unused workers, if the tenant's quota or the device is too full for so
 * many more bytes. Returns how much of the device's memory is then free.
 */
uint64_t assignment_make_room(struct tenant *tenant, struct device *device, uint64_t bytes);
