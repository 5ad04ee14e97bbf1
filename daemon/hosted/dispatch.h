/*
 * A worker as a runner. The arbiter's actions become commands to the worker, and the worker's
 * events are passed back to the arbiter.
 */
#pragma once

#include "daemon/hosted/worker.h"

extern const struct runner_ops dispatch_worker_ops;

/* The reply waits until the worker has started for the first time. */
request_handler hosted_queue_handle_open;

/* As queue_find(), for requests that need a worker. Refuses a queue that was opened for leases. */
int hosted_queue_find(struct request *request, uint64_t handle, struct queue **queue);

/* Sends every job's current grant to a worker that has caught up with its backlog of commands. */
void dispatch_grants_anew(struct worker *worker);

/* Returns -EPROTO if the event is invalid. */
int dispatch_event(struct worker *worker, const struct event *event, const char *text);

/* Appends to exit_reason the queues that a dead worker was running. Call this before the next. */
void dispatch_name_running_queues(const struct worker *worker, struct reason *exit_reason);

/*
 * The worker's process has exited. Started jobs fail, and the other jobs wait for the next process.
 */
void dispatch_worker_lost(struct worker *worker, const struct reason *exit_reason);

/* Fails all of the worker's jobs, because no new process will be started for them. */
void dispatch_fail_waiting(struct worker *worker, const struct reason *why);
