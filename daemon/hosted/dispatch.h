/* Between the arbiters and the workers: actions become commands, and events go back. */
#pragma once

#include "daemon/hosted/worker.h"

extern const struct runner_ops dispatch_worker_ops;

/* The reply waits until the worker has started for the first time. */
request_handler hosted_queue_handle_open;

/* As queue_find(), for requests that need a worker. Refuses a queue that was opened for leases. */
int hosted_queue_find(struct request *request, uint64_t handle, struct queue **queue);

/* For a worker that has caught up, after it fell too far behind to be sent each change. */
void dispatch_grants_anew(struct worker *worker);

/* -EPROTO if the event makes no sense. */
int dispatch_event(struct worker *worker, const struct event *event, const char *text);

/* Its process has ended: started jobs fail, and the others wait for the next process. */
void dispatch_worker_lost(struct worker *worker, const struct reason *exit_reason);

/* There will be no next process. */
void dispatch_fail_waiting(struct worker *worker, const struct reason *why);
