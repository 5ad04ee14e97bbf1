/*
 * The runner of a program's own context: one process on one device. All of that process's leased
 * and gated queues share it. Under the gate the process also makes a control connection, over which
 * it is told its time slice, and says which slice it has.
 */
#pragma once

#include "daemon/request.h"
#include "daemon/sched/runner.h"

/* Returns a reference to the runner of the client's process. NULL when out of memory. */
struct runner *program_runner_for(struct client *client, struct device *device);
void program_runner_unref(struct runner *runner);

request_handler program_runner_handle_report;

/* The client is being dropped. If it is a control connection, the gate restores the default. */
void program_runner_lose_control(struct client *client);
