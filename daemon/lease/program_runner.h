/*
 * The runner of a program's own context: one process on one device. All of that process's leased
 * and gated queues share it. Under the gate the process also makes a control connection, over which
 * it is told its time slice, and says which slice it has.
 */
#pragma once

#include "daemon/lease/lease.h"

/*
 * Creates and admits a queue of the runner of the client's process. size is that of the link's own
 * struct, which the caller must initialise before it calls object_settle().
 */
int program_runner_open_queue(struct request *request, const Gpuarb__Contract *contract,
                              const struct lease_link *link, size_t size, struct queue **queue);

request_handler program_runner_handle_report;

/* The client is being dropped. If it is a control connection, the gate restores the default. */
void program_runner_lose_control(struct client *client);
