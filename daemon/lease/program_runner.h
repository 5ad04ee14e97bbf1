/*
 * The runner of a program's own GPU context: one process on one device. All of that process's
 * leased and gated queues share the runner. A gated process also opens a control connection, on
 * which the daemon sends the wanted time slice and the gate reports the slice that it has set.
 */
#pragma once

#include "daemon/lease/lease.h"

/* Returns a reference to the runner of the client's process, or NULL when out of memory. */
struct runner *program_runner_for(struct client *client, struct device *device);
void program_runner_unref(struct runner *runner);

/*
 * Creates and admits a queue of the runner of the client's process. size is that of the link's own
 * struct, which the caller must initialise before it calls object_settle().
 */
int program_runner_open_queue(struct request *request, const Gpuarb__Contract *contract,
                              const struct lease_link *link, size_t size, struct queue **queue);

request_handler program_runner_handle_report;

/*
 * Call this for a dropped client. If the client was a control connection, its runner's time slice
 * can no longer be set, and the gate restores the default slice.
 */
void program_runner_lose_control(struct client *client);
